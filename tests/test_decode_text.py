"""Text through the decoder, against the tokenizers of transformers."""

import pytest
import transformers

from decoding import decode, tensor, written

NAMES = ["input_ids", "attention_mask", "token_type_ids"]
LINES = ["The cat sat on the mat.", "Déjà vu, 東京!"]


def inputs(length="sequence", names=NAMES):
    return [tensor(name, "int64", ["batch", length]) for name in names]


@pytest.fixture
def folder_of(hub_file):
    def fetch(repository):
        hub_file(repository, "config.json")
        hub_file(repository, "tokenizer_config.json")
        folder = hub_file(repository, "tokenizer.json").parent
        return folder, transformers.AutoTokenizer.from_pretrained(folder)

    return fetch


@pytest.fixture
def lines(tmp_path):
    return written(tmp_path / "a.txt", "\r\n \r\n".join(LINES))


def test_a_free_length_is_not_padded(folder_of, lines):
    folder, tokenizer = folder_of("Xenova/all-MiniLM-L6-v2")
    result = decode(inputs(), lines, model=folder / "onnx/model.onnx")
    for name in NAMES:
        assert result.rows(name) == [tokenizer([line])[name] for line in LINES]
    assert result.details == [
        {"place": ":1", "caption": LINES[0]},
        {"place": ":3", "caption": LINES[1]},
    ]


def test_a_fixed_length_is_padded_and_cut_under_other_names(folder_of, tmp_path):
    folder, tokenizer = folder_of("cross-encoder/ms-marco-MiniLM-L6-v2")
    texts, names = ["cat", "word " * 20], ["input_word_ids", "input_mask", "segment_ids"]
    path = written(tmp_path / "a.txt", "\n".join(texts))
    result = decode(inputs(8, names), path, tokenizer=folder)
    expected = tokenizer(texts, padding="max_length", truncation=True, max_length=8)
    for ours, theirs in zip(names, NAMES, strict=True):
        assert result.rows(ours) == [[row] for row in expected[theirs]]
    assert result.says("cut to 8 tokens")


def test_a_tab_makes_a_pair_only_with_token_types(folder_of, tmp_path):
    folder, tokenizer = folder_of("cross-encoder/ms-marco-MiniLM-L6-v2")
    path = written(tmp_path / "a.txt", "\t".join(LINES))
    paired = decode(inputs(), path, tokenizer=folder).only
    assert {name: paired[name][0].tolist() for name in NAMES} == dict(tokenizer(*LINES))
    single = decode(inputs(names=NAMES[:2]), path, tokenizer=folder)
    assert single.rows("input_ids") == [tokenizer([" ".join(LINES)])["input_ids"]]


@pytest.mark.parametrize("content", ['passage,query\n"{1}","{0}"', '"{0}"\t"{1}"\n"{0}"\t"{1}"'])
def test_two_columns_make_a_pair(folder_of, tmp_path, content):
    folder, tokenizer = folder_of("cross-encoder/ms-marco-MiniLM-L6-v2")
    result = decode(inputs(), written(tmp_path / "a.csv", content.format(*LINES)), tokenizer=folder)
    assert result.rows("input_ids")[0] == [tokenizer(*LINES)["input_ids"]]


def test_a_decoder_gets_positions_up_to_its_limit(folder_of, tmp_path):
    folder, tokenizer = folder_of("distilbert/distilgpt2")
    text = "a\tb" + " word" * 2000
    tensors = inputs(names=["input_ids", "position_ids", "token_type_ids"])
    result = decode(tensors, written(tmp_path / "a.txt", text), tokenizer=folder / "tokenizer.json")
    assert result.rows("input_ids") == [tokenizer([text], truncation=True)["input_ids"]]
    assert result.rows("position_ids") == [[list(range(1024))]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f'id,Sentence,label\n1,{LINES[0]},0\n2,"{LINES[1]}",1\n'),
        ("a.tsv", f"stars\tbody\n1\t{LINES[0]}\n2\t{LINES[1]}\n"),
        ("a.csv", f'text\n{LINES[0]}\n"{LINES[1]}"\n'),
        ("a.tsv", "\n".join(["text", *LINES])),
        ("a.json", LINES),
        ("a.json", {"text": LINES}),
        ("a.json", [{"label": 0, "text": line} for line in LINES]),
        ("a.json", [{"tags": ["a"], "text": line} for line in LINES]),
    ],
)
def test_text_in_tables_and_json_is_tokenized(folder_of, tmp_path, name, content):
    folder, tokenizer = folder_of("Xenova/all-MiniLM-L6-v2")
    result = decode(inputs(), written(tmp_path / name, content), tokenizer=folder)
    assert result.rows("input_ids") == [tokenizer([line])["input_ids"] for line in LINES]


def test_a_column_of_numbers_is_not_replaced_by_tokens(folder_of, tmp_path):
    folder, _ = folder_of("Xenova/all-MiniLM-L6-v2")
    tensors = [tensor("age", "int64", [None, 1])]
    result = decode(tensors, written(tmp_path / "a.csv", "text,age\nhi,7\n"), tokenizer=folder)
    assert result.rows("age") == [[[7]]]


def test_a_string_input_gets_the_line(lines):
    assert decode([tensor("s", "string", [None, 1])], lines).rows("s") == [[[x]] for x in LINES]


def test_a_missing_or_bad_tokenizer_is_refused(tmp_path, lines):
    assert "--tokenizer" in decode(inputs(), lines).refusal
    bad = written(tmp_path / "tokenizer.json", "{}")
    assert f"{bad} is not a tokenizer" in decode(inputs(), lines, tokenizer=tmp_path).refusal
