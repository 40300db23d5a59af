import copy
import inspect
import math
import pkgutil

import pytest
import torch

import architectures
import image_models
import onnxray
import patched_models
import scanning_models
from exported_runs import DYNAMIC, assert_agrees, export
from onnxray import Patch, torch_export_patches
from onnxray._export.patches.perception import PERCEPTION
from patched_models import decoder

CASES = patched_models.CASES | scanning_models.CASES | image_models.CASES


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"t5_encoder"}))
@pytest.mark.slow(
    "gemma2", "t5", "long_rope", "beit", "zamba", "donut", "lightning", "rwkv", "mlstm", "bit"
)
def test_the_patched_export_is_right_on_other_inputs(name):
    case = CASES[name]()
    with torch_export_patches(model=case.model):
        proto = export(case.model, case.example, case.shapes)
    # A scan adds in another order than PyTorch's chunks, and a norm follows it.
    tolerance = 1e-3 if name in scanning_models.CASES else 1e-4
    assert_agrees(case.model, proto, case.example, *case.others, tolerance=tolerance)


def trace_and_run(case):
    program = torch.export.export(case.model, case.example, dynamic_shapes=case.shapes)
    module = program.module()
    for args in case.others:
        torch.testing.assert_close(module(*args), case.model(*args), atol=1e-4, rtol=1e-4)


def trace_for_any_length(case):
    """As torch.onnx.export traces; the guards that it drops are dropped here too."""
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = torch.export.export(case.model, case.example, dynamic_shapes=case.shapes)
    module = program.module(check_guards=False)
    for args in case.others:
        torch.testing.assert_close(module(*args), case.model(*args), atol=1e-4, rtol=1e-4)


def convert(case):
    export(case.model, case.example, case.shapes, optimize=False)


def convert_and_run(case):
    assert_agrees(case.model, export(case.model, case.example, case.shapes), *case.others)


WITHOUT = [
    ("size_one_examples", "one_token", trace_and_run, "specialized"),
    ("one_token_attention", "one_token", trace_and_run, "'is_causal' must be bool"),
    ("varying_rope", "dynamic_rope", trace_and_run, "data-dependent"),
    ("experts", "mixtral", convert, "grouped_mm"),
    ("window_position", "mistral", trace_for_any_length, "not close"),
    ("window_mask", "mistral", trace_for_any_length, "not close|size"),
    ("attention_bias", "t5_encoder", convert, "Cannot view a tensor"),
    ("cross_attention", "t5", trace_for_any_length, "not close|Expected input.*but got 0"),
    ("tensor_checks", "llava", convert, "_is_all_true"),
    ("dynamic_repeats", "repeats", convert_and_run, "Expand|not close|Mismatch"),
    ("image_tokens", "llava", trace_and_run, "pixels.*specialized"),
    ("selective_scan", "mamba", trace_and_run, "specialized"),
    ("symbolic_sizes", "beit", trace_for_any_length, "invalid for input|not close|size"),
    ("linear_attention", "rwkv", trace_and_run, "specialized"),
    ("short_prompt", "mamba2", trace_for_any_length, ">= 4, but got 1"),
    ("expert_loop", "dbrx", trace_and_run, "data-dependent"),
    ("image_padding", "mobilenet", trace_for_any_length, "shape|not close"),
    ("window_shift", "swin", trace_for_any_length, "not close"),
    ("whole_pooling", "pooled", trace_and_run, "specialized"),
    ("distribution_checks", "policy", trace_and_run, "data-dependent"),
    ("sparse_attention", "sparse", convert_and_run, "not close"),
    ("image_pieces", "image_list", trace_and_run, "grids.*specialized"),
    ("translations", "angle", convert_and_run, "not close"),
    ("compressed_cache", "groups", trace_for_any_length, "size|shape|bounds"),
    ("exact_constants", "epsilon", convert_and_run, "not close"),
    ("position_grids", "vit", trace_for_any_length, "Expected input"),
]


@pytest.mark.parametrize(
    ("patch", "name", "check", "symptom"), WITHOUT, ids=[w[0] for w in WITHOUT]
)
@pytest.mark.slow("symbolic_sizes", "sparse_attention", "window_shift")
def test_each_patch_is_needed(patch, name, check, symptom):
    case = CASES[name]()
    if patch == "attention_bias" and case.model.model.config._attn_implementation != "sdpa":
        pytest.skip("in this transformers T5 has no SDPA, and exports without the patch")
    with (
        torch_export_patches(model=case.model, skip=[patch]),
        pytest.raises(Exception, match=symptom),
    ):
        check(case)


WITHOUT_IN_VALIDATE = [
    ("shapes_by_name", "Llama", "dynamic_shapes"),
    ("image_grids", "Qwen2-VL", "data-dependent"),
    ("image_crops", "Phi-4 multimodal", "data-dependent"),
    ("audio_chunks", "Phi-4 multimodal", "data-dependent"),
]


@pytest.mark.parametrize(("patch", "name", "symptom"), WITHOUT_IN_VALIDATE)
def test_each_patch_for_untrained_models_is_needed(tmp_path, patch, name, symptom):
    data = onnxray.get_untrained_model_with_inputs(
        architectures.write(name, tmp_path), model_kwargs={"num_hidden_layers": 1}
    )
    with (
        torch_export_patches(model=data["model"], skip=[patch]),
        pytest.raises(Exception, match=symptom),
    ):
        torch.export.export(
            data["model"], (), data["inputs"], dynamic_shapes=data["dynamic_shapes"]
        )


def test_a_script_written_for_the_peer_exports_an_untrained_model(tmp_path):
    data = onnxray.get_untrained_model_with_inputs(
        architectures.write("Llama", tmp_path), model_kwargs={"num_hidden_layers": 1}
    )
    model, shapes = data["model"], data["dynamic_shapes"]
    with torch_export_patches(patch_transformers=True):
        program = torch.export.export(model, (), data["inputs"], dynamic_shapes=shapes)
        got = program.module()(**copy.deepcopy(data["inputs2"]))
    torch.testing.assert_close(got.logits, model(**data["inputs2"]).logits)


def test_no_patch_lacks_such_a_test():
    tested = {row[0] for row in (*WITHOUT, *WITHOUT_IN_VALIDATE)}
    tested |= {patch.name for patch in PERCEPTION}
    # In validate/test_audio.py.
    tested.add("audio_tokens")
    assert {patch.name for patch in Patch.registered()} == tested


def test_with_no_model_given():
    with torch_export_patches(patch_transformers=True) as patched:
        case = CASES["long_rope"]()
        program = torch.export.export(case.model, patched(case.example), dynamic_shapes=case.shapes)
    assert patched.applied == [patch.name for patch in Patch.registered()]
    for args in case.others:
        torch.testing.assert_close(program.module()(*args), case.model(*args))


def test_a_model_gets_only_what_it_needs():
    model = decoder("llama")
    with torch_export_patches(model=model) as patched:
        assert patched.applied == [
            "size_one_examples",
            "shapes_by_name",
            "translations",
            "exact_constants",
            "symbolic_sizes",
            "one_token_attention",
        ]
    assert [patch.name for patch in Patch.registered(model)] == patched.applied
    assert patched.skipped["experts"] == "the model does not need it"


def targets():
    found = []
    for patch in Patch.registered():
        module, _, path = patch.target.partition(":")
        parent, _, name = path.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{parent}")
        found.append(vars(owner).get(name) if inspect.isclass(owner) else getattr(owner, name))
    return found


def test_everything_is_undone_after_an_error():
    before = targets()
    with pytest.raises(ZeroDivisionError), torch_export_patches(patch_transformers=True):  # noqa: PT012
        during = targets()
        with torch_export_patches():
            raise ZeroDivisionError
    assert all(old is not new for old, new in zip(before, during, strict=True))
    assert all(old is new for old, new in zip(before, targets(), strict=True))


def test_everything_is_undone_when_a_patch_itself_fails():
    before = targets()
    broken = Patch("broken", "a test", "math:sqrt", lambda original: 1 / 0)
    with pytest.raises(ZeroDivisionError), torch_export_patches(custom_patches=[broken]):
        pass
    assert all(old is new for old, new in zip(before, targets(), strict=True))


@pytest.mark.parametrize("target", ["no_such_module:f", "math:absent", "torch.nn:Absent.forward"])
def test_a_missing_target_costs_that_patch_alone(target, capsys):
    gone = Patch("gone", "a test", target, lambda original: None)
    root = Patch("root", "a reason", "math:sqrt", lambda original: lambda x: -original(x))
    with torch_export_patches(custom_patches=[gone, root], verbose=1) as patched:
        assert math.sqrt(4) == -2
    assert math.sqrt(4) == 2
    assert target in patched.skipped["gone"]
    assert "patched root: a reason" in capsys.readouterr().err


class Rows(torch.nn.Module):
    @staticmethod
    def count(x):
        return x.shape[0].__index__()

    def forward(self, x):
        return x.reshape(self.count(x), -1)


def export_rows():
    program = torch.export.export(Rows(), (torch.ones(2, 3, 4),), dynamic_shapes=({0: DYNAMIC},))
    return program.module()(torch.ones(5, 3, 4)).shape


def test_a_registered_patch_joins_every_export():
    patch = Patch(
        "rows", "a plain number freezes", f"{__name__}:Rows.count", lambda _: lambda x: x.shape[0]
    )
    patch.register()
    try:
        assert patch in Patch.registered()
        with torch_export_patches(patch_transformers=False):
            assert export_rows() == (5, 12)
    finally:
        patch.unregister()
    with pytest.raises(onnxray.Error, match="__index__"), torch_export_patches(stop_if_static=1):
        export_rows()


def test_a_patch_written_as_a_class():
    class PatchedRows:
        _PATCHED_CLASS_ = Rows
        _PATCHES_ = ("forward",)

        def forward(self, x):
            return x.flatten(1)

    with torch_export_patches(custom_patches=[PatchedRows]):
        assert export_rows() == (5, 12)
    assert Rows.forward is not PatchedRows.forward


def test_eager_calls_inside_are_unchanged():
    with torch_export_patches(), pytest.raises(RuntimeError):
        torch._check_tensor_all(torch.tensor([False]))


def test_mistakes():
    with (
        pytest.raises(ValueError, match="no patch is named 'rope'"),
        torch_export_patches(skip=["rope"]),
    ):
        pass
    with pytest.raises(TypeError, match="neither"), torch_export_patches(custom_patches=[print]):
        pass
    with pytest.raises(ValueError, match="module:attribute"):
        Patch("dots", "a test", "math.sqrt", print)


def test_the_patches_of_torch_can_be_turned_off_through_to_onnx():
    class Checking(torch.nn.Module):
        def forward(self, x):
            torch._check_tensor_all(x > 0)
            return x.log()

    assert onnxray.to_onnx(Checking(), (torch.ones(3),)).checks
    with pytest.raises(onnxray.Error, match=r"(?s)a check on values.*patch_torch=True"):
        onnxray.to_onnx(Checking(), (torch.ones(3),), patch_kwargs={"patch_torch": False})
