"""Regular expressions: PCRE2's declarations, the user's patterns, and those of operators."""

import re

import numpy as np
import onnxruntime
import pytest

import onnxray
from command import ROOT, call, refusal, report
from operator_cases import Case, Draw, model_of


def test_the_declarations_of_pcre2_are_those_of_its_header(tmp_path):
    real = "#define PCRE2_CODE_UNIT_WIDTH 8\n#include <stddef.h>\n#include <pcre2.h>\n"
    (tmp_path / "real.c").write_text(real)
    if call("-fsyntax-only", tmp_path / "real.c", program="cc").returncode:
        pytest.skip("pcre2.h is not installed")
    ours = (ROOT / "src/base/pcre2_api.h").read_text().replace("#pragma once", "")
    # C refuses a second declaration of a function or a type unless it agrees with the first.
    ours, constants = re.subn(r"#define (\w+) (.+)", r'_Static_assert(\1 == \2, "\1");', ours)
    [(block, members)] = re.findall(r"(typedef struct \w+ \{(.+?)\} \w+;)", ours, re.DOTALL)
    names = re.findall(r"(\w+);", members)
    assert constants > 10
    assert len(names) > 10
    checks = [
        f"offsetof(struct ours, {name}) == offsetof(pcre2_callout_block, {name})"
        f" && sizeof ((struct ours *)0)->{name} == sizeof ((pcre2_callout_block *)0)->{name}"
        for name in names
    ]
    lines = [real, ours.replace(block, f"struct ours {{{members}}};")]
    lines += [f'_Static_assert({each}, "{each}");' for each in checks]
    (tmp_path / "both.c").write_text("\n".join(lines))
    assert call("-fsyntax-only", tmp_path / "both.c", program="cc").stderr == ""


def _with_names(*names):
    """A model with a node and a weight of each name, which the node's metadata holds too."""
    model = model_of([Case("Neg", [np.ones(1)], {}, 20) for _ in names])
    for name, node, weight in zip(names, model.graph.node, model.graph.initializer, strict=True):
        weight.name = node.input[0] = name
        node.metadata_props.add(key="namespace", value=name)
    return model


@pytest.mark.parametrize(
    "pattern",
    [r"layers\.(?!0\.)", r"(?<=\.)1\b", r"^(?>\w+?)\.", r"(\d)\1", r"^\w+$", "^.{3}$", "(?i)É"],
)
def test_names_are_chosen_as_by_python(save, pattern):
    names = ["layers.0.w", "layers.1.w", "layers.11.w", "a.b", "été", "1"]
    rows = report("stats", save(_with_names(*names)), "-r", pattern)["rows"]
    assert [row["name"] for row in rows] == [name for name in names if re.search(pattern, name)]


@pytest.mark.parametrize(
    ("pattern", "count"), [("^a..z$", 2), (r"a\xff", 1), ("\udcff", 1), ("é$", 1), (r"\xfe", 0)]
)
def test_a_byte_that_is_not_utf8_is_one_character(tmp_path, pattern, count):
    data = _with_names("a@@z", "@@é@", "abcz").SerializeToString()
    path = tmp_path / "bytes.onnx"
    path.write_bytes(
        data.replace(b"a@@z", b"a\xff\xe2z").replace("@@é@".encode(), b"\xf0--\xc3\xa9")
    )
    assert len(report("stats", path, "-r", pattern)["rows"]) == count


@pytest.mark.parametrize("command", ["find", "stats", "partition"])
def test_a_search_that_is_given_up_is_an_error(tmp_path, save, command):
    line = [command, save(_with_names("a" * 60 + "!"))]
    line += [tmp_path / "out.onnx"] if command == "partition" else []
    assert "is too costly (match limit exceeded)" in refusal(*line, "-r", "^(a|aa)+$")


def _full_match(pattern, texts):
    return Case("RegexFullMatch", [np.array(texts, object)], {"pattern": pattern}, 20)


def _tokenizer(texts, **attributes):
    attributes = {"mark": 0, "pad_value": "#", "mincharnum": 1} | attributes
    return Case("Tokenizer", [np.array(texts, object)], attributes, 20, domain="com.microsoft")


def _evaluate(case):
    return onnxray.ExtendedReferenceEvaluator(case.model()).run(None, {})[0].tolist()


def _run(case):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(case.model().SerializeToString(), settings)
    return session.run(None, {})[0].tolist()


SEEDS = 1000
ITEMS = r"a a a b b é 1 . . \. \n \s \S \w \W \d \D \x61 \xe9 \_ ] } - ^ $ \b \B \A \z"
MEMBERS = r"a b é a-b à-ü - ^ ] [ . \n \] \- \s \S \w \W \d \D"
QUANTIFIERS = "* + ? *? +? ?? {2} {0} {0,} {0,2} {1,} {1,2}?"
# What RE2 refuses, or reads otherwise than PCRE2.
TRAPS = r"""\v \h \R \Z \C \K \G \e \1 \0 \x6 \Q \E \pL \é (?i) (?m) (?=a) (?<!a) (?>a) (?#) (*F)
(*ACCEPT) a++ a** a{2}{2} a{,2} a{01} a{1001} (a{40}){40} { [\b] [\v] [[:<:]] [[:space:]] ( )
(a|^){0}"""


def _draw_pattern(d, depth=0):
    parts = []
    for _ in range(d.randint(1, 3)):
        kind = d.choices(["item", "class", "group", "trap"], [12, 4, 4 * (depth < 2), 1])[0]
        if kind == "group":
            part = d.choice(["(", "(?:", "(|"]) + _draw_pattern(d, depth + 1) + ")"
        elif kind == "class":
            part = (
                d.choice(["[", "[^"]) + "".join(d.choices(MEMBERS.split(), k=d.randint(1, 3))) + "]"
            )
        else:
            part = d.one(ITEMS if kind == "item" else TRAPS)
        parts += [part, d.one(QUANTIFIERS) * d.flag(), d.choice(["", "", "|"])]
    return "".join(parts[:-1])


def _draw_texts(d):
    letters = "aaaabbb1 \n.-_]" + d.choice(["", "éé€😀", "\r\0\x85\xa0A", "\v\v"])
    return ["".join(d.choices(letters, k=d.randint(0, 5))) for _ in range(40)]


@pytest.mark.parametrize(
    "make",
    [
        _full_match,
        lambda pattern, texts: _tokenizer(texts, tokenexp=pattern),
        lambda pattern, texts: _tokenizer(texts, tokenexp=pattern, mincharnum=2),
        lambda pattern, texts: _tokenizer(texts, separators=[pattern, "b$"]),
    ],
    ids=["full match", "tokens", "long tokens", "separators"],
)
def test_random_patterns_match_as_in_onnx_runtime_or_are_declined(make):
    compared = 0
    for seed in range(SEEDS):
        d = Draw(seed)
        pattern = _draw_pattern(d)
        case = make(pattern, _draw_texts(d))
        if pattern == ".":
            continue  # Tokenizer does not take it for a pattern.
        try:
            got = _evaluate(case)
        except onnxray.Error:
            continue
        compared += 1
        assert got == _run(case), pattern
    assert compared > SEEDS // 5


@pytest.mark.parametrize("pattern", [r"\b\w\w+\b", "[à-ÿ]+?", r"(?:\w|')+", r"\S+\s?|\S+\s\d"])
def test_usual_patterns_are_not_declined_on_long_text(pattern):
    case = _tokenizer(["Déjà it's 42 naïve words\n" * 5000, "x" * 20000], tokenexp=pattern)
    assert _evaluate(case) == _run(case)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (_full_match("(a|aa)+", ["a" * 80 + "b"]), "so costly"),
        # Each search is short, and only their sum passes the budget.
        (_tokenizer(["a" * 18 + "-"] * 2000, tokenexp="(a+)+"), "so costly"),
        (_full_match("(((a)|b)|c)*", ["a" * 1000000]), "so costly"),
        (_tokenizer(["a"], separators=["b"] * 1001), "so many separators"),
        (_tokenizer(["ab"], tokenexp="(a|^){0}b"), "this kind of pattern"),
        (_full_match("a\0b", ["a"]), "this kind of pattern"),
        (_full_match(".", [b"\xf0"]), "not UTF-8"),
    ],
    ids=["time", "total time", "memory", "separators", "no repeat", "NUL", "invalid text"],
)
def test_what_cannot_be_matched_safely_is_declined(case, reason):
    with pytest.raises(onnxray.Error, match=reason):
        _evaluate(case)
