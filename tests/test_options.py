"""Help, completions, parsing and Python's keywords all come from the option tables."""

import collections
import functools
import inspect
import os
import re
import runpy
import subprocess
import sys

import pytest

import onnxray
import zoo
from command import INSTALLED, ROOT, call, refusal
from onnxray import _native
from onnxray._commands.parser import parse_natively
from onnxray._options import keywords_of, options_of

COMMANDS = _native.commands()
IN_PYTHON = ["optimize", "validate", "config", "exportsample", "sweep", "agg"]
NATIVE = [command for command in COMMANDS if command not in IN_PYTHON]
WITH_KEYWORDS = [command for command in COMMANDS if keywords_of(command)]

BAD_VALUES = {
    "dimension": "batch",
    "choice": "onnxruntime ref",
    "count": "-1",
    "limit": "-2",
    "number": "nan",
    "share": "0%",
    "seconds": "5d",
    "size": "12",
}


@functools.cache
def help_of(command):
    return call(command, "--help", program=INSTALLED).stdout


def function_of(command):
    return onnxray.Model.render if command == "dot" else getattr(onnxray, command)


def test_the_overview_lists_the_commands():
    assert re.findall(r"^  ([a-z]+)  ", call("--help").stdout, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_row_is_in_the_help(command):
    words = " ".join(help_of(command).split())
    for option in options_of(command).values():
        letter = f"-{option.letter}, " if option.letter else ""
        assert f" {letter}--{option.name} " in words
        # A command in Python may say more exactly what --all and --verbose show.
        assert option.help in words or (command in IN_PYTHON and not option.read_by_job)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_row_is_completed(command):
    script = f"""eval "$(onnxray completion bash)"
        COMP_WORDS=(onnxray {command} --); COMP_CWORD=2
        _onnxray; echo "${{COMPREPLY[@]}}" """
    environment = os.environ | {"PATH": f"{INSTALLED.parent}:{os.environ['PATH']}"}
    offered = set(subprocess.check_output(["bash", "-c", script], env=environment).decode().split())
    rows = {f"--{name}" for name in options_of(command)}
    assert offered > rows if command in IN_PYTHON else offered == rows


@pytest.mark.parametrize("command", COMMANDS)
def test_rows_are_consistent(command):
    rows = _native.options(command)
    letters = [row["letter"] for row in rows if row["letter"]]
    assert len({row["name"] for row in rows}) == len(rows)
    assert len({*letters, "h"}) == len(letters) + 1
    for option in options_of(command).values():
        assert (option.kind == "switch") == (option.placeholder is None)
        assert (option.kind == "choice") == bool(option.choices)
        for value in filter(None, [option.default, *option.choices]):
            _native.check_option(command, option.name, value.encode())


def test_jobs_agree_on_what_a_name_accepts():
    """Where they do not, the stricter job must call oxr_check_options, as precision does."""
    meanings = collections.defaultdict(set)
    for command in COMMANDS:
        for option in keywords_of(command).values():
            meanings[option.name].add((option.kind, *option.choices))
    assert [name for name, kinds in meanings.items() if len(kinds) > 1] == ["to"]
    with pytest.raises(onnxray.Error, match="--to takes float16 or bfloat16, not 'int8'"):
        onnxray.precision(zoo.resnet(), to="int8")


@pytest.mark.parametrize("command", NATIVE)
def test_a_value_of_the_wrong_kind_is_refused_before_any_file_is_read(command):
    operands = ["absent.onnx"] * (2 if command in ("sbs", "compare", "partition") else 1)
    for option in options_of(command).values():
        if value := BAD_VALUES.get(option.kind):
            said = refusal(command, *operands, f"--{option.name}", value)
            assert re.fullmatch(f"onnxray: --{option.name} takes .+, not '{value}'", said)


def test_optimize_refuses_a_shared_flag_as_sbs_does():
    line = ["absent.onnx", "--memory", "12"]
    assert refusal("optimize", "slim", *line, program=INSTALLED) == refusal("sbs", "a", *line)


@pytest.mark.parametrize("command", WITH_KEYWORDS)
def test_each_row_of_a_job_is_a_keyword(command):
    function = function_of(command)
    parameters = inspect.signature(function).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    for keyword, option in keywords_of(command).items():
        assert keyword in parameters
        assert f"{keyword}: {option.help}" in function.__doc__


@pytest.mark.parametrize("command", [each for each in WITH_KEYWORDS if each != "optimize"])
def test_another_keyword_is_a_type_error(command):
    function, model = function_of(command), onnxray.load(zoo.resnet())
    parameters = inspect.signature(function).parameters.values()
    required = [model for each in parameters if each.default is each.empty]
    # It is a flag, but no job reads it.
    with pytest.raises(TypeError, match="unexpected argument 'json'; the options are "):
        function(*required, json=True)


def test_a_default_in_a_signature_is_the_rows():
    assert inspect.signature(onnxray.lighten).parameters["strip"].default is True
    assert inspect.signature(onnxray.find).parameters["radius"].default == 2


def test_the_keywords_for_type_checkers_are_current():
    writer = runpy.run_path(str(ROOT / "python/write_keywords.py"))
    assert writer["TARGET"].read_text() == writer["source"](), "run python/write_keywords.py"


def test_sbs_has_one_help_page():
    assert " -e, --ep FILE " in help_of("sbs")
    for line in (["-e", "--help"], ["-e", "a.pt2", "-h"]):
        assert call("sbs", *line).stdout == help_of("sbs")
        assert call("-m", "onnxray", "sbs", *line, program=sys.executable).stdout == help_of("sbs")


def test_python_gets_the_line_of_sbs_from_the_native_parser():
    line = "-ea.pt2 --onnx=b.onnx -v --no-sbs -p --custom-ops x --custom-ops y --atol 1 --atol 2"
    given = parse_natively("sbs", [*line.split(), "--reset", ""])
    assert (given.ep, given.onnx, given.verbose, given.reset) == ("a.pt2", "b.onnx", 1, "")
    assert (given.sbs, given.replay_prefix_model, given.first) == (False, True, None)
    assert (given.custom_ops, given.atol, given.replay_folder) == (["x", "y"], "2", "replay")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "two models, or one and two ways"),
        ("a.onnx --provider cpu", "two models, or one and two ways"),
        ("a.onnx --reference-provider cpu", "a.onnx: no such file"),
        ("a.onnx b.onnx --repro -e", "a.onnx: no such file"),
        ("a.onnx b.onnx --first", "--first is for a PyTorch program"),
        ("-e a.pt2 b.onnx", "takes its candidate as -m"),
        ("-e a.pt2 -m b.onnx --dim n=1", "--dim does not apply"),
        ("-e a.pt2 -m b.onnx --reference-runtime ref", "--reference-runtime does not apply"),
        ("-e a.pt2 -m b.onnx -i c.pt -i d.pt", "--inputs only once"),
        ("-e a.pt2 -m b.onnx --frist", "did you mean --first?"),
        ("-e a.pt2 -m b.onnx -o c.pdf", "cannot write this kind of file"),
        ("-e a.pt2 -m b.onnx", "b.onnx: no such file"),
    ],
)
def test_sbs_refuses_alike_from_both_entry_points(line, cause):
    said = refusal("sbs", *line.split(), program=INSTALLED)
    assert cause in said
    assert refusal("-m", "onnxray", "sbs", *line.split(), program=sys.executable) == said
