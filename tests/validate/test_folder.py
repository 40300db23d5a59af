"""The folder that validate writes, used as its users do: in optimum, in genai and from Python."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import tokenizers
import torch
import transformers

import architectures
import onnxray
import optimum_side
from folders import SMALL, llama, report
from onnxray._parts import running
from onnxray._validate import files

GREEDY = {"do_sample": False, "max_new_tokens": 7}
TEXTS = ["w5 w9 w30 w4 w17 w8", "w41 w6"]
PAIRED = {"vocab_size": 99, "d_model": 32, "decoder_start_token_id": 0}
PAIRED |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WHISPER = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in
           {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()}  # fmt: skip


def saved(model, folder):
    """A checkpoint with a tokenizer, and weights under which the tokens depend on the input."""
    generator = torch.Generator().manual_seed(0)
    for weight in (each for each in model.parameters() if each.ndim > 1):
        weight.data = torch.randn(weight.shape, generator=generator) * 2 / weight[0].numel() ** 0.5
    model.eval().save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{at}": at for at in range(99)}, unk_token="w3")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "w0"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return model


def exported(model, folder, **options):
    model = saved(model, folder / "source")
    summary, data = onnxray.validate_model(
        folder / "source",
        exporter="onnx-dynamo",
        do_run=True,
        use_pretrained=True,
        dump_folder=folder / "out",
        **options,
    )
    assert summary["verdict"] == "ok", data["report"]
    return model, folder / "out"


def tokenized(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    return dict(tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False))


def small_llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL | {"hidden_size": 64}))


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return exported(small_llama(), tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    config = transformers.T5Config(**PAIRED, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
    return exported(transformers.T5ForConditionalGeneration(config), tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    sizes = PAIRED | WHISPER | {"num_mel_bins": 8, "max_source_positions": 12}
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(**sizes, begin_suppress_tokens=None)
    )
    return exported(model, tmp_path_factory.mktemp("whisper"))


def sound():
    return {"input_features": torch.randn(2, 8, 24, generator=torch.Generator().manual_seed(1))}


def test_optimum_and_onnx_generate_give_pytorchs_tokens(decoder, t5, whisper, tmp_path):
    kinds = {"CausalLM": decoder, "Seq2SeqLM": t5, "SpeechSeq2Seq": whisper}
    jobs, expected = [], []
    for kind, (model, folder) in kinds.items():
        inputs = sound() if kind == "SpeechSeq2Seq" else tokenized(folder)
        torch.save(inputs if kind == "SpeechSeq2Seq" else {"text": TEXTS}, tmp_path / kind)
        jobs.append([f"ORTModelFor{kind}", folder, tmp_path / kind, GREEDY])
        expected.append(model.generate(**inputs, **GREEDY).tolist())
        ours = onnxray.onnx_generate(folder, **inputs, max_new_tokens=7)
        # Whisper's generate() leaves out the token that starts its answer.
        assert ours[:, -len(expected[-1][0]) :].tolist() == expected[-1]
        assert expected[-1][0][-3:] != expected[-1][1][-3:]
    if not optimum_side.PACKAGES.exists():
        pytest.skip("`make build/optimum` installs optimum")
    assert optimum_side.generate(jobs) == expected


def test_genai_gives_pytorchs_tokens(decoder):
    genai = pytest.importorskip("onnxruntime_genai")
    model, folder = decoder
    prompt = tokenized(folder)["input_ids"][:1]
    served = genai.Model(str(folder))
    settings = genai.GeneratorParams(served)
    settings.set_search_options(do_sample=False, max_length=prompt.shape[1] + 7)
    generator = genai.Generator(served, settings)
    generator.append_tokens(prompt[0].tolist())
    while not generator.is_done():
        generator.generate_next_token()
    assert list(generator.get_sequence(0)) == model.generate(prompt, **GREEDY)[0].tolist()


def test_an_encoder_decoder_has_optimums_names_and_reads_its_cross_attention_cache(t5):
    model, folder = t5
    assert sorted(each.name for each in folder.glob("*.onnx")) == [
        "decoder_model_merged.onnx",
        "encoder_model.onnx",
    ]
    onnx.checker.check_model(folder / "decoder_model_merged.onnx")
    source = {name: value.numpy() for name, value in tokenized(folder).items()}
    encoder = onnxruntime.InferenceSession(folder / "encoder_model.onnx")
    session = onnxruntime.InferenceSession(folder / "decoder_model_merged.onnx")
    feeds = {"encoder_hidden_states": encoder.run(["last_hidden_state"], source)[0]}
    feeds["encoder_attention_mask"] = source["attention_mask"]
    sides = [f"{side}.{half}" for side in ("decoder", "encoder") for half in ("key", "value")]
    past = [f"past_key_values.{layer}.{each}" for layer in (0, 1) for each in sides]
    target = np.array([[0, 7, 11], [0, 5, 60]])
    # Older releases of optimum give the first step a cache of one token, to be ignored.
    feeds |= dict.fromkeys(past, np.ones((2, 4, 1, 8), "f"))
    first = {"input_ids": target[:, :2], "use_cache_branch": np.array([False])}
    feeds |= zip(past, session.run(None, feeds | first)[1:], strict=True)
    # A later step computes nothing from the encoder's result.
    feeds["encoder_hidden_states"] = np.full_like(feeds["encoder_hidden_states"], np.nan)
    later = {"input_ids": target[:, 2:], "use_cache_branch": np.array([True])}
    wanted = model(**tokenized(folder), decoder_input_ids=torch.tensor(target)).logits
    np.testing.assert_allclose(
        session.run(None, feeds | later)[0], wanted[:, 2:].detach(), atol=1e-4
    )


@pytest.mark.parametrize("name", ["Qwen2.5-VL", "LLaVA"])
@pytest.mark.slow("LLaVA")
def test_a_vision_language_model_encodes_its_images_once(tmp_path, monkeypatch, name):
    _, data = onnxray.validate_model(
        architectures.write(name, tmp_path / "source"),
        exporter="onnx-dynamo",
        do_run=True,
        model_options={"num_hidden_layers": 1},
        dump_folder=tmp_path / "out",
    )
    assert data["report"].startswith("OK"), data["report"]
    model, call = data["model"], data["inputs_padded_prompt"]
    given = {k: v for k, v in call.items() if torch.is_tensor(v) and k != "position_ids"}
    text = {"input_ids": torch.tensor([[9, 20, 31]])}
    marks = {"mm_token_type_ids": (given["input_ids"] == model.config.image_token_id).int()}
    banned = {"suppress_tokens": [model.config.image_token_id], "pad_token_id": 0}
    (tmp_path / "out/generation_config.json").write_text(json.dumps(banned))
    run, calls = running.Part.__call__, []
    monkeypatch.setattr(running.Part, "__call__", lambda p, x: calls.append(p.inputs) or run(p, x))
    for inputs in (given | (marks if "Qwen" in name else {}), text):
        tokens = onnxray.onnx_generate(tmp_path / "out", **inputs, max_new_tokens=7)
        assert tokens.tolist() == model.generate(**inputs, **GREEDY, **banned).tolist()
    assert sum("pixel_values" in each for each in calls) == 1


def contrib_operators(folder):
    return {node.op_type for node in onnx.load(folder / "model.onnx").graph.node if node.domain}


def test_files_are_fused_unless_standard_operators_are_asked_for(decoder, tmp_path, capsys):
    assert {"SkipSimplifiedLayerNormalization", "RotaryEmbedding"} <= contrib_operators(decoder[1])
    assert "Softmax" not in [x.op_type for x in onnx.load(decoder[1] / "model.onnx").graph.node]
    report(capsys, "-m", llama(tmp_path), "--standard-ops", "--inputs2", 0, "-o", tmp_path / "out")
    onnx.checker.check_model(tmp_path / "out/model.onnx", full_check=True)
    assert not contrib_operators(tmp_path / "out")


def test_a_fusion_that_is_wrong_under_padding_is_left_out_with_its_cause(
    tmp_path, capsys, monkeypatch
):
    def without_mask(model):
        mask = next(each for each in model.graph.inputs if each.name == "attention_mask")
        ones = files.ir.node("Equal", [None, None], name="ones")
        mask.replace_all_uses_with(ones.outputs[0])
        ones.replace_input_with(0, mask)
        ones.replace_input_with(1, mask)
        ones.outputs[0].name = "ones"
        model.graph.insert_before(model.graph[0], ones)
        return 1

    fusions = dict(files.FUSIONS)
    monkeypatch.setitem(files.FUSIONS, "masks", without_mask)
    monkeypatch.setitem(files.FUSIONS, "nothing", lambda model: 1 // 0)
    fields = report(capsys, "-m", llama(tmp_path), "-o", tmp_path / "out")
    assert fields["verdict"] == "ok"
    assert [(x["reason"], x["message"].split(", ")[0]) for x in fields["findings"]] == [
        ("fusion_left_out", "the fusion of masks is left out: on inputs_padded_prompt"),
        (
            "fusion_left_out",
            "the fusion of nothing is left out: the rewrite fails: "
            "integer division or modulo by zero",
        ),
    ]
    assert "rotary embeddings" in set(fields["keys"]["export_fusions"].split(",")) <= set(fusions)
    assert "ones" not in [node.name for node in onnx.load(tmp_path / "out/model.onnx").graph.node]


@pytest.mark.parametrize(("kind", "flags"), [("int8", []), ("int4", ["--standard-ops"])])
@pytest.mark.slow("int4")
def test_quantized_weights_report_the_agreement_that_numpy_finds(
    decoder, tmp_path, capsys, kind, flags
):
    model, folder = decoder
    tokens = np.random.default_rng(0).integers(4, 99, (1, 120))
    (tmp_path / "text.txt").write_text(" ".join(f"w{each}" for each in tokens[0]))
    flags += ["--trained", "--quantize", kind, "--data", tmp_path / "text.txt"]
    fields = report(capsys, "-m", folder.with_name("source"), *flags, "-o", tmp_path / "out")
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    feeds = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    feeds["position_ids"] = np.arange(120)[None]
    feeds |= {f"past_key_values.0.{x}": np.zeros((1, 2, 0, 16), "f") for x in ("key", "value")}
    wanted = model(torch.tensor(tokens)).logits.argmax(-1).numpy()
    share = (session.run(None, feeds)[0].argmax(-1) == wanted).mean()
    assert fields["keys"]["disc_next_token_agreement"] == round(share, 4) < 1
    assert fields["verdict"] == ("ok" if share >= 0.5 else "fault")
    weights = [onnx.load(x / "model.onnx").graph.initializer for x in (folder, tmp_path / "out")]
    before, after = (sum(len(each.raw_data) for each in side) for side in weights)
    assert after < 0.6 * before
    assert bool(contrib_operators(tmp_path / "out")) == (kind == "int8")


@pytest.mark.slow
def test_a_speech_model_is_quantized_unchecked_without_a_recording(whisper, tmp_path, capsys):
    import soundfile

    source = shutil.copytree(whisper[1].with_name("source"), tmp_path / "source")
    flags = ["-m", source, "--trained", "--quantize", "int8", "--inputs2", 0]
    fields = report(capsys, *flags)
    assert (fields["verdict"], fields["findings"][-1]["reason"]) == (
        "unchecked",
        "quantized_unmeasured",
    )
    extractor = {"feature_size": 8, "sampling_rate": 2400, "hop_length": 100, "chunk_length": 1}
    transformers.WhisperFeatureExtractor(**extractor).save_pretrained(source)
    soundfile.write(tmp_path / "tone.wav", np.sin(np.arange(8000) ** 1.3 / 50), 8000)
    fields = report(capsys, *flags, "--data", tmp_path / "tone.wav")
    assert fields["keys"]["disc_next_token_agreement"] > 0.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--quantize", "int8"], "--quantize needs --trained"),
        (["--quantize", "int5", "--trained"], "there is no --quantize 'int5'"),
        (["--quantize", "int8", "--trained", "--data", "absent.txt"], "absent.txt: no such file"),
        (["--data", __file__], "--data is what --quantize is measured on"),
    ],
)
def test_quantizing_that_cannot_be_measured_is_refused(tmp_path, capsys, flags, message):
    with pytest.raises(onnxray.Error, match=message):
        report(capsys, "-m", llama(tmp_path), *flags)


def test_a_config_that_no_export_wrote_is_left_as_it_is(decoder, tmp_path, capsys):
    source, flags = llama(tmp_path / "source"), ["--no-run", "--mop", "hidden_size=16", "-o"]
    earlier = shutil.copytree(decoder[1], tmp_path / "earlier")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/config.json").write_text('{"port": 80}')
    for name in ("source", "project"):
        before = (tmp_path / name / "config.json").read_bytes()
        fields = report(capsys, "-m", source, *flags, tmp_path / name)
        assert [each["reason"] for each in fields["findings"]] == ["folder_incomplete"]
        assert (tmp_path / name / "config.json").read_bytes() == before
        assert (tmp_path / name / "model.onnx").exists()
    assert not report(capsys, "-m", source, *flags, earlier)["findings"]
    assert json.loads((earlier / "config.json").read_text())["hidden_size"] == 16


def test_an_export_removes_what_the_one_before_left_and_nothing_else(t5, tmp_path, capsys):
    folder = shutil.copytree(t5[1], tmp_path / "out")
    (folder / "notes.txt").write_text("mine")
    fields = report(capsys, "-m", llama(tmp_path / "source"), "--no-run", "-o", folder)
    assert f"that replaces {t5[1].with_name('source')}" in " ".join(fields["remarks"])
    names = {each.name for each in folder.iterdir()}
    assert "notes.txt" in names
    assert {each for each in names if ".onnx" in each or "token" in each} == {"model.onnx"}


def test_a_changed_config_and_a_foreign_summary_are_kept(decoder, tmp_path, capsys):
    folder = shutil.copytree(decoder[1], tmp_path / "out")
    flags = "-m", llama(tmp_path / "source"), "--no-run", "-o", folder
    (folder / "generation_config.json").write_text(changed := '{"top_k": 3}')
    assert [x["reason"] for x in report(capsys, *flags)["findings"]] == ["folder_incomplete"]
    assert (folder / "generation_config.json").read_text() == changed
    assert (folder / "tokenizer.json").exists()
    (folder / "summary.csv").write_text("a,b\n")
    with pytest.raises(onnxray.Error, match="validate did not write it"):
        report(capsys, *flags)


def test_gemm_and_a_tied_head_are_quantized(tmp_path):
    config = transformers.GPT2Config(vocab_size=99, n_embd=64, n_layer=1, n_head=4, eos_token_id=2)
    (tmp_path / "text.txt").write_text(" ".join(TEXTS * 8))
    options = {"quantize": "int8", "data": tmp_path / "text.txt", "inputs2": 0}
    _, folder = exported(transformers.GPT2LMHeadModel(config), tmp_path, **options)
    kinds = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert (kinds.count("MatMulNBits"), kinds.count("Gemm")) == (5, 0)


def test_whisper_is_told_its_language_and_task(whisper, tmp_path):
    model, folder = whisper[0], shutil.copytree(whisper[1], tmp_path / "out")
    settings = transformers.GenerationConfig(
        decoder_start_token_id=0,
        eos_token_id=2,
        pad_token_id=2,
        is_multilingual=True,
        forced_decoder_ids=[[1, None], [2, 96]],
        lang_to_id={"<|en|>": 93, "<|de|>": 94, "<|fr|>": 95},
        task_to_id={"transcribe": 96, "translate": 97},
        no_timestamps_token_id=98,
        suppress_tokens=list(range(93, 99)),
    )
    settings.save_pretrained(folder)
    for asked in ({}, {"language": "de", "task": "translate"}):
        expected = model.generate(**sound(), generation_config=settings, **GREEDY, **asked)
        ours = onnxray.onnx_generate(folder, **sound(), max_new_tokens=7, **asked)
        assert ours[:, 4:].tolist() == expected.tolist()
        assert ours[0, 2:4].tolist() == [97 if asked else 96, 98]


def test_the_start_token_goes_before_a_given_answer(t5):
    inputs = tokenized(t5[1]) | {"decoder_input_ids": torch.tensor([[44], [44]])}
    expected = t5[0].generate(**inputs, **GREEDY).tolist()
    assert onnxray.onnx_generate(t5[1], **inputs, max_new_tokens=7).tolist() == expected


def test_a_folder_that_lacks_a_part_is_named(t5, tmp_path):
    with pytest.raises(onnxray.Error, match=r"has none of decoder_model_merged\.onnx"):
        onnxray.onnx_generate(tmp_path, [[1]])
    shutil.copy(t5[1] / "decoder_model_merged.onnx", tmp_path)
    with pytest.raises(onnxray.Error, match=r"but no encoder_model\.onnx"):
        onnxray.onnx_generate(tmp_path, [[1]])
