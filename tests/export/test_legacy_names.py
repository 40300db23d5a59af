"""onnx-diagnostic's names and habits around an export."""

import importlib.util
import os
import sys
import types

import onnx
import onnxruntime
import pytest
import torch
import transformers
from torch.export import Dim

import onnxray
import tiny_decoders
from exported_runs import Calls
from folders import SMALL, llama

X = torch.tensor([[1.0, -2, 3], [4, 5, -6]])
needs_genai = pytest.mark.skipif(
    not importlib.util.find_spec("onnxruntime_genai") and not os.environ.get("CI"),
    reason="onnxruntime-genai is not installed",
)


class Scaled(torch.nn.Module):
    def __init__(self, factor=2.0):
        super().__init__()
        self.factor = factor
        self.eval()

    def forward(self, x):
        return x.tanh() * self.factor

    def negate(self, x):
        return -x


class Choosing(torch.nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x + 1
        return x - 1


class Branching(torch.nn.Module):
    def forward(self, x):
        return x + 1 if x.shape[0] < 5 else x - 1


def test_use_dyn_not_str_replaces_only_the_strings():
    shapes = ({0: "a", 1: None, 2: 3}, {"x": [{0: "b"}]})
    dynamic = ({0: Dim.DYNAMIC, 1: None, 2: 3}, {"x": [{0: Dim.DYNAMIC}]})
    assert onnxray.use_dyn_not_str(shapes) == dynamic
    assert onnxray.use_dyn_not_str({0: "a"}, default_value=Dim.AUTO) == {0: Dim.AUTO}


def test_inputs_are_nested_as_their_dynamic_shapes():
    inputs = {"cache": onnxray.make_dynamic_cache(tiny_decoders.pairs(1)), "pair": (X, None)}
    nested = onnxray.flatten_unflatten_for_dynamic_shapes
    assert onnxray.string_type(nested(inputs)) == "#2[#2[T1r4,T1r4],(T1r2,None)]"
    ranks = nested(inputs, use_dict=True, change_function=torch.Tensor.dim)
    assert ranks == {"cache": [4, 4], "pair": (2, None)}


def test_with_the_serialization_functions_a_cache_exports_as_past_key_values():
    data, before = onnxray.get_tiny_llm(**SMALL), torch.export.export
    inputs, shapes = data["inputs"], onnxray.use_dyn_not_str(data["dynamic_shapes"])
    with onnxray.register_additional_serialization_functions(patch_transformers=True) as prepare:
        assert onnxray.is_cache_dynamic_registered()
        program = torch.export.export(data["model"], (), prepare(inputs), dynamic_shapes=shapes)
    assert torch.export.export is before
    other = onnxray.get_tiny_llm(3, 7, 4, **SMALL)["inputs"]
    row = onnxray.compare_modules(program.module(), data["model"], kwargs=other, copy=True)
    assert (row["diff"]["abs"], row["got"].logits.shape) == (0, (3, 4, 99))
    assert other["past_key_values"].get_seq_length() == 7


@pytest.mark.parametrize("caught", [AssertionError, ValueError, onnxray.Error])
def test_a_frozen_dimension_is_caught_as_scripts_expect(caught):
    model, shapes = Calls(lambda x: x.reshape(6)), (({0: Dim.DYNAMIC},),)
    with (
        onnxray.torch_export_patches(patch_transformers=False, stop_if_static=1),
        pytest.raises(caught, match="froze at 2"),
    ):
        torch.export.export(model, (X,), dynamic_shapes=shapes)


def test_the_patches_can_be_turned_off_or_rewrite_a_branch(tmp_path, capsys):
    with onnxray.torch_export_patches(patch=False) as patched:
        assert not patched.applied
    options = {"rewrite": [Choosing.forward], "dump_rewriting": tmp_path, "verbose": 1}
    with onnxray.torch_export_patches(patch_transformers=False, **options):
        program = torch.export.export(Choosing(), (X,))
    assert torch.equal(program.module()(-X), -X - 1)
    assert list(tmp_path.iterdir())
    assert "Choosing.forward" in "".join(capsys.readouterr())


def test_the_observer_watches_another_method_and_to_onnx_says_what_it_checked(capsys):
    model, observer = Scaled(), onnxray.InputObserver()
    with observer(model, store_n_calls=1, method_name="negate"):
        model(X), model.negate(X[:1]), model.negate(X)
    [x] = observer.infer_arguments()
    assert (observer.num_obs(), x.shape) == (1, (1, 3))
    onnxray.to_onnx(model, (x,), method_name="negate", verbose=1)
    assert "checked against PyTorch" in capsys.readouterr().err


def test_loop_for_onnx_exports_as_a_loop():
    def looping(x, count):
        return onnxray.loop_for_onnx(count, lambda i, y: y * i, (x,), concatenation_dims=[1])

    exported = onnxray.to_onnx(Calls(looping), (X, torch.tensor(2)), check=False).model_proto
    feeds = onnxray.make_feeds(exported, (X, torch.tensor(3)))
    [got] = onnxray.run(exported, feeds).values()
    assert got.tolist() == torch.cat([0 * X, X, 2 * X], 1).tolist()


def test_compare_modules_holds_both_tolerances(capsys):
    compare = onnxray.compare_modules
    assert list(compare(Scaled(), None, (X,))) == ["args", "kwargs", "got"]
    assert compare(Scaled(2.001), Scaled(), (X,), verbose=1)["diff"]["abs"] > 0
    assert "T1s2x3" in capsys.readouterr().out
    for limit in ({"atol": 1e-4}, {"rtol": 1e-4}):
        with pytest.raises(AssertionError, match="the modules differ"):
            compare(Scaled(2.001), Scaled(), kwargs={"x": X}, **limit)
    row = compare(Scaled(3), Scaled(), (X,), exc=False)
    assert torch.equal(row["got"], X.tanh() * 3)
    assert torch.equal(row["expected"], X.tanh() * 2)


def test_validate_ep_tries_every_combination_of_sizes():
    shapes, sizes = ({0: "a", 1: "b"},), {"a": [3, 7], "b": [4, 5]}
    traced = Calls(lambda x: x + 1)
    program = torch.export.export(traced, (X,), dynamic_shapes=(onnxray.use_dyn_not_str(shapes),))
    arguments = program, Branching(), (X,)
    assert len(onnxray.validate_ep(*arguments)) == 1
    rows = onnxray.validate_ep(*arguments, dynamic_shapes=shapes, values_to_try=sizes, exc=False)
    found = {tuple(row["args"][0].shape): row["diff"]["abs"] for row in rows}
    assert found == {(2, 3): 0, (3, 4): 0, (3, 5): 0, (7, 4): 2, (7, 5): 2}
    with pytest.raises(AssertionError, match="T1s7x4"):
        onnxray.validate_ep(*arguments, None, False, shapes, sizes)
    assert onnxray.validate_ep(*arguments, None, True, shapes, sizes, atol=3, rtol=1e4)
    with pytest.raises(ValueError, match="no dimension named 'c'"):
        onnxray.validate_ep(*arguments, dynamic_shapes=shapes, values_to_try={"c": [2]})
    with pytest.raises(ValueError, match="or neither"):
        onnxray.validate_ep(*arguments, dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def wrong_factor():
    model = onnxray.to_onnx(Scaled(2.5), (X,), check=False).model_proto
    return torch.export.export(Scaled(), (X,)), model


@pytest.mark.parametrize(
    "run_cls",
    [
        onnxray.ExtendedReferenceEvaluator,
        onnxray.OnnxruntimeEvaluator,
        lambda model: onnxray.OnnxruntimeEvaluator(model),
    ],
)
def test_run_aligned_names_the_node_that_differs(wrong_factor, run_cls):
    tanh, product = onnxray.run_aligned(*wrong_factor, run_cls, (X,), use_tensor=True)
    assert (tanh.ep_target, tanh.onnx_op_type, tanh.status) == ("aten.tanh.default", "Tanh", "ok")
    assert (product.ep_id_node, product.onnx_id_node, product.status) == (2, 1, "fault")
    assert product.err_abs == pytest.approx(0.5, abs=1e-3)


def test_run_aligned_takes_tolerances_and_stops_at_a_node_that_fails(wrong_factor, capsys):
    def statuses(model, **options):
        records = onnxray.run_aligned(program, model, onnxray.OnnxruntimeEvaluator, **options)
        return [each.status for each in records]

    program, model = wrong_factor
    assert statuses(model, kwargs={"x": X}, atol=0.6) == statuses(model, rtol=0.3) == ["ok", "ok"]
    broken = onnx.ModelProto.FromString(model.SerializeToString())
    broken.graph.node[1].op_type = "MatMul"
    with pytest.raises(onnxray.Error, match="MatMul"):
        statuses(broken)
    assert "ok" not in statuses(broken, exc=False, verbose=1)[1:]
    assert "MatMul" in capsys.readouterr().out
    with pytest.raises(TypeError, match="not TorchOnnxEvaluator"):
        list(onnxray.run_aligned(program, model, onnxray.TorchOnnxEvaluator))


def test_the_observer_shows_its_calls_and_knows_the_cache_by_its_old_name():
    model, observer = tiny_decoders.llama(), onnxray.InputObserver()
    assert observer.info is None
    with observer(model):
        model.generate(tiny_decoders.tokens(1, 4), max_new_tokens=3, do_sample=False)
    info, name = observer.info, tiny_decoders.cache_argument(model)
    assert (len(info), len(info.latencies), len(info.flat_outputs[0])) == (3, 3, 3)
    first, second, _ = info.inputs
    assert "input_ids:T7s1x4" in first.str_obs()
    assert len(second.flat_list) == len(first.flat_list) + 2 == len(first.aligned_flat_list)
    assert sum(each is None for each in first.aligned_flat_list) == 2
    assert list(observer.infer_dynamic_shapes()[name][0]) == [2]
    assert list(observer.infer_dynamic_shapes({"past_key_values"})[name][0]) == [0, 2]
    observer.remove_inputs(["past_key_values"])
    assert name not in observer.info.inputs[1].kwargs


def test_a_first_call_without_a_cache_does_not_turn_the_cache_off():
    model, observer = tiny_decoders.llama(), onnxray.InputObserver()
    with observer(model):
        model(input_ids=tiny_decoders.tokens(1, 2), use_cache=False)
        model(input_ids=tiny_decoders.tokens(1, 3), use_cache=True)
    assert observer.infer_arguments()["use_cache"] is True


def test_to_onnx_takes_the_shapes_of_a_cache_under_its_old_name():
    class Reader(torch.nn.Module):
        def forward(self, cache):
            return cache.layers[0].keys.sum(2)

    cache = onnxray.make_dynamic_cache(tiny_decoders.pairs(1))
    shapes = {"past_key_values": [{2: "past"}] * 2}
    exported = onnxray.to_onnx(Reader().eval(), (cache,), dynamic_shapes=shapes, check=False)
    assert str(exported.model.graph.inputs[0].shape[2]) == "past"


def test_the_config_and_the_task_of_a_model(tmp_path):
    llama(tmp_path / "part")
    config = onnxray.get_pretrained_config(tmp_path, subfolder="part", hidden_act="relu")
    assert (config.model_type, config.vocab_size, config.hidden_act) == ("llama", 99, "relu")
    assert onnxray.task_from_id(tmp_path, subfolder="part") == "text-generation"
    assert onnxray.task_from_id(tmp_path, "fill-mask") == "fill-mask"
    with pytest.raises(onnxray.Error, match=r"no config\.json"):
        onnxray.task_from_id(tmp_path)


def test_the_hubs_account_of_a_model_or_why_there_is_none(monkeypatch):
    import huggingface_hub

    def model_info(name):
        if name != "some/model":
            raise ConnectionError
        return "its account"

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    assert onnxray.get_model_info("some/model") == "its account"
    with pytest.raises(onnxray.Error, match="some/other: the hub is out of reach"):
        onnxray.get_model_info("some/other")


def test_the_tiny_llm_has_the_published_sizes():
    data = onnxray.get_tiny_llm()
    assert onnxray.string_type(data["inputs"], with_shape=True) == (
        "dict(input_ids:T7s2x3,attention_mask:T7s2x33,position_ids:T7s2x3,past_key_values:"
        "DynamicCache(key_cache=#1[T1s2x1x30x96], value_cache=#1[T1s2x1x30x96]))"
    )
    assert data["model"](**data["inputs"]).logits.shape == (2, 3, 32000)
    assert "dynamic" not in str(data["configuration"].to_dict())
    assert "dynamic" in str(onnxray.get_tiny_llm(dynamic_rope=True, **SMALL)["configuration"])


def test_a_static_cache_is_asked_for_as_a_setting_of_the_model(tmp_path):
    options = {"cache_implementation": "static"}
    for data in (
        onnxray.get_untrained_model_with_inputs(llama(tmp_path), model_kwargs=options),
        onnxray.get_tiny_llm(use_static_cache=True, **SMALL),
    ):
        assert isinstance(data["inputs"]["past_key_values"], transformers.StaticCache)
        assert data["model"].generation_config.cache_implementation == "static"


def test_inputs_are_made_for_a_model_that_the_script_built():
    model = tiny_decoders.llama().half()
    kwargs, make = onnxray.random_input_kwargs(model.config, "text-generation")
    data = make(model, model.config, add_second_input=False, **kwargs | {"batch_size": 3})
    assert (data["model"], "inputs2" in data) == (model, False)
    assert data["dynamic_shapes"].keys() == data["inputs"].keys()
    assert data["inputs"]["past_key_values"].layers[0].keys.dtype == torch.float16
    assert len(model(**data["inputs"]).logits) == 3


@pytest.fixture
def custom(monkeypatch):
    """Stands in for experimental-experiment, and keeps the options of its last call."""
    seen = types.SimpleNamespace(options=None, instead=None)

    def to_onnx(module, args, filename, input_names, output_names, dynamic_shapes, **options):
        seen.options, axes = (
            options,
            dict(zip(input_names, map(list, dynamic_shapes[0]), strict=True)),
        )
        names = {"input_names": input_names, "output_names": output_names, "dynamic_axes": axes}
        torch.onnx.export(seen.instead or module, args, filename, dynamo=False, **names)
        return "its result"

    for part in ("", ".torch_interpreter", ".xbuilder"):
        module = types.ModuleType(f"experimental_experiment{part}")
        module.__spec__, module.to_onnx, module.OptimizationOptions = onnx.__spec__, to_onnx, dict
        monkeypatch.setitem(sys.modules, module.__name__, module)
    return seen


def test_the_custom_exporter_is_called_and_its_file_is_checked(custom, tmp_path):
    file = tmp_path / "model.onnx"
    options = {"exporter": "custom", "filename": file, "dynamic_shapes": ({0: "batch"},)}
    more = {"target_opset": 19, "optimizer_for_ort": True, "input_names": ["rows"]}
    assert onnxray.to_onnx(Scaled(), (X[:1],), **options, **more) == "its result"
    assert custom.options["target_opset"] == 19
    assert custom.options["options"] == {"patterns": "default+onnxruntime"}
    assert onnxruntime.InferenceSession(file).run(None, {"rows": X.numpy()})[0].shape == (2, 3)
    custom.instead = Scaled(3)
    with pytest.raises(onnxray.Error, match="is wrong on 1 of 1 inputs"):
        onnxray.to_onnx(Scaled(), (X,), **options)
    with pytest.raises(ValueError, match="neither save_ep"):
        onnxray.to_onnx(Scaled(), (X,), save_ep=tmp_path / "program", **options)


@pytest.mark.usefixtures("custom")
def test_method_to_onnx_takes_the_custom_exporter(tmp_path):
    exporter = onnxray.method_to_onnx(Scaled(), filename=tmp_path / "m.onnx", exporter="custom")
    exporter(X)
    exporter(X.T)
    assert [row["SUCCESS"] for row in exporter.check_discrepancies()] == [True, True]


@pytest.mark.parametrize(
    ("exporter", "package"),
    [("custom", "experimental_experiment"), ("modelbuilder", "onnxruntime_genai")],
)
def test_an_exporter_that_is_not_installed_is_named(monkeypatch, exporter, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"exporter='{exporter}' needs {package}"):
        onnxray.to_onnx(Scaled(), (X,), exporter=exporter)


@needs_genai
def test_modelbuilders_file_generates_pytorchs_tokens_in_both_runtimes(tmp_path):
    data = onnxray.get_tiny_llm(**SMALL | {"hidden_size": 64})
    model, file = data["model"], tmp_path / "out/decoder.onnx"
    del data["inputs"]["position_ids"]
    onnxray.to_onnx(model, kwargs=data["inputs"], filename=file, exporter="modelbuilder")
    assert "GroupQueryAttention" in [node.op_type for node in onnx.load(file).graph.node]
    prompts = tiny_decoders.tokens(2, 4)
    expected = model.generate(prompts, max_new_tokens=5, do_sample=False)
    assert torch.equal(onnxray.onnx_generate(file, prompts, None, None, 5), expected)
    generate = onnxray.onnx_generate_with_genai
    with pytest.raises(onnxray.Error, match=r"no genai_config\.json"):
        generate(file, prompts)
    tokens, session = generate(file, prompts, 5, True, transformers_config=model.config)
    assert torch.equal(tokens, expected)
    assert generate(session, prompts[:1].numpy(), 2).tolist() == expected[:1, :6].tolist()
    assert torch.equal(generate(file.parent, prompts, max_new_tokens=1), expected[:, :5])
    with pytest.raises(ValueError, match="takes a decoder"):
        onnxray.to_onnx(Scaled(), (X,), filename=file, exporter="modelbuilder")


@needs_genai
def test_genai_stops_at_the_end_token_of_a_file_from_to_onnx(tmp_path):
    data, file = onnxray.get_tiny_llm(**SMALL), tmp_path / "model.onnx"
    model, prompt = data["model"], tiny_decoders.tokens(1, 4)
    shapes = data["dynamic_shapes"]
    onnxray.to_onnx(model, (), data["inputs"], dynamic_shapes=shapes, filename=file, check=False)
    model.config.eos_token_id = end = int(model.generate(prompt, max_new_tokens=3)[0, -1])
    tokens = onnxray.onnx_generate_with_genai(file, prompt, 9, transformers_config=model.config)
    assert torch.equal(tokens, model.generate(prompt, max_new_tokens=9, eos_token_id=end))
