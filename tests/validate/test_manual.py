"""The commands and snippets of the pages on export, as they are written.

Folders with tiny models stand in for the hub's, under the same names.
"""

import importlib
import runpy
from pathlib import Path

import onnx.parser
import pytest
import tokenizers
import torch
import transformers

import manual
import onnxray
from command import INSTALLED, call
from folders import SMALL, with_config


def run_example(example, capsys):
    command, *flags = example.words
    if command in ("check", "profile"):
        result = call(command, *flags, program=INSTALLED)
        example.check(result.returncode, result.stdout + result.stderr)
        return
    capsys.readouterr()
    status = importlib.import_module(f"onnxray._commands.{command}").main(flags)
    example.check(status, printed := capsys.readouterr().out)
    if script := example.line.partition(" > ")[2]:
        Path(script).write_text(printed)
        runpy.run_path(script)


def run_page(page, capsys, given=dict):
    """Each snippet starts from the names that ``given`` makes. Returns the last one's."""
    blocks, names = manual.blocks_of(page), {}
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names := {"onnxray": onnxray, "torch": torch, **given()})
        for line in manual.lines_in(language, block):
            if not (example := manual.example(page, line)).not_run:
                run_example(example, capsys)
    return names


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decoder():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SMALL, initializer_range=0.3, pad_token_id=0)
    return transformers.LlamaForCausalLM(config).eval()


def save_decoder():
    return saved(decoder(), "HuggingFaceTB/SmolLM2-135M-Instruct")


def save_translator():
    sizes = {"vocab_size": 99, "d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0)
    return saved(transformers.T5ForConditionalGeneration(config).eval(), "google-t5/t5-small")


def saved(model, folder):
    model.save_pretrained(folder)
    vocabulary = {word: at for at, word in enumerate(["?", "The", "end", "capital", "of", "is"])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end")
    tokenizer.save_pretrained(folder)
    return model


@pytest.mark.slow
def test_the_guide(capsys):
    model = save_decoder()
    names = run_page("guide-export", capsys)
    prompt = torch.tensor(names["prompt"])
    expected = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=20)
    assert names["tokens"].tolist() == expected.tolist()


@pytest.mark.slow
def test_validate(capsys):
    save_decoder()
    save_translator()
    Path("openai").mkdir()
    whisper = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}
    with_config(Path("openai/whisper-tiny"), **whisper, encoder_layers=1, decoder_layers=1)
    run_page("validate", capsys)
    assert "input_features" in onnxray.load("encoder_model.onnx").inputs


@pytest.mark.slow
def test_shipping(capsys):
    save_decoder()
    model = save_translator()
    names = run_page("shipping", capsys)
    expected = model.generate(torch.tensor(names["text"]["input_ids"]), max_new_tokens=20)
    assert names["tokens"].tolist() == expected.tolist()


@pytest.mark.slow
def test_export(capsys):
    prompts = torch.tensor([[0, 15, 27], [31, 4, 15]])

    def given():
        return {"model": decoder(), "prompts": prompts, "mask": prompts.sign(), "x": prompts}

    run_page("export", capsys, given)
    assert "LlamaForCausalLM.lm_head#0.out" in torch.load("calls.pt")


def test_patches(capsys):
    function = """<domain: "onnx_plug", opset_import: ["" : 18]>
        soft_clip <limit> (x) => (y) { y = Tanh (x) }"""

    def soft_clip(x, limit):
        return x.tanh()

    def given():
        x = torch.randn(5, 4)
        return {
            "model": Head().eval(),
            "args": (x,),
            "shapes": ({0: "batch"},),
            "attend": torch.neg,
            "x": x,
            "bounds": torch.tensor([0, 2, 5]),
            "soft_clip": soft_clip,
            "function_proto": onnx.parser.parse_function(function),
        }

    run_page("patches", capsys, given)
    assert onnxray.run("model.onnx", [torch.ones(7, 4)])["output"].shape == (7, 4)


class Head(torch.nn.Module):
    def forward(self, x):
        return x.softmax(-1)


def test_pytorch(capsys):
    model, inputs = Head().eval(), (torch.randn(2, 4),)
    onnxray.to_onnx(model, inputs, filename="model.onnx", save_ep="model.pt2")
    Path("model.input.pt").rename("inputs.pt")
    run_page("pytorch", capsys, lambda: {"module_or_program": model, "inputs": inputs})
    assert capsys.readouterr().out.startswith("OK")
