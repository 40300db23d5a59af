"""Models that no task's row describes: their class, their config and their inputs."""

import json

import pytest
import torch

import architectures
import onnxray
from folders import SMALL, with_config
from onnxray._validate import start
from onnxray._validate.model_under_test import create
from onnxray._validate.plans import Sizes
from onnxray._validate.request import Recipe
from onnxray._validate.sets import make_set

TOWER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}


def made(folder, recipe=None, **settings):
    return create(
        start.open_model(Recipe(model_id=with_config(folder, **settings), **recipe or {}))
    )


def shapes(under_test, sizes):
    calls = make_set(under_test.caller, "", sizes).calls
    return {name: tuple(each.shape) for name, each in calls.fed.items() if torch.is_tensor(each)}


@pytest.mark.parametrize(
    ("name", "inputs", "output"),
    [
        ("OWL-ViT", {"input_ids", "attention_mask", "pixel_values"}, "pred_boxes"),
        ("SegFormer", {"pixel_values"}, "logits"),
        ("Depth Anything", {"pixel_values"}, "predicted_depth"),
        ("AST", {"input_values"}, "logits"),
        ("VITS", {"input_ids", "attention_mask"}, "waveform"),
    ],
)
def test_a_task_has_inputs_that_give_the_same_result_twice(tmp_path, name, inputs, output):
    under_test = create(start.open_model(Recipe(model_id=str(architectures.write(name, tmp_path)))))
    first, second = (make_set(under_test.caller, "", Sizes(2, 4)) for _ in range(2))
    assert first.calls.fed.keys() == inputs
    assert torch.equal(first.expected[output], second.expected[output])


def test_a_document_has_boxes_and_an_image_under_any_head(tmp_path):
    widths = {"hidden_size": 24, "coordinate_size": 4, "shape_size": 4, "input_size": 32}
    head = {"model_type": "layoutlmv3", "architectures": ["LayoutLMv3ForTokenClassification"]}
    under_test = made(tmp_path, **head, **TOWER | widths)
    call = make_set(under_test.caller, "", Sizes(2, 5)).calls.fed
    assert (call["bbox"].shape, call["pixel_values"].shape) == ((2, 5, 4), (2, 3, 32, 32))
    assert (call["bbox"][..., :2] <= call["bbox"][..., 2:]).all()
    assert under_test.caller.left_out() == []


def test_a_part_is_found_by_its_config_and_fed_by_its_signature(tmp_path):
    under_test = made(
        tmp_path, model_type="qwen2_vl_vision", embed_dim=32, hidden_size=16, num_heads=4
    )
    assert type(under_test.model).__name__ == "Qwen2VisionTransformerPretrainedModel"
    assert shapes(under_test, Sizes(3, 1)) == {"hidden_states": (48, 1176), "grid_thw": (3, 3)}


def test_the_saved_processor_makes_what_no_rule_knows(tmp_path):
    saved = {"image_processor_type": "Siglip2ImageProcessorFast", "max_num_patches": 12}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(saved))
    under_test = made(tmp_path, model_type="siglip2_vision_model", patch_size=4, **TOWER)
    assert shapes(under_test, Sizes(3, 1)) == {
        "pixel_values": (3, 12, 48),
        "pixel_attention_mask": (3, 12),
        "spatial_shapes": (3, 2),
    }


def test_an_exact_size_overrides_the_variant(tmp_path):
    under_test = made(tmp_path, model_type="resnet", depths=[1], hidden_sizes=[8])
    sizes = Sizes(1, 1, variant=2, exact=(("height", 41), ("width", 17)))
    assert shapes(under_test, sizes) == {"pixel_values": (1, 3, 41, 17)}
    names = [under_test.caller.axis_name(("pixel_values",), axis) for axis in (0, 2, 3)]
    assert names == ["batch", "height", "width"]


def test_what_cannot_be_fed_or_is_dropped_is_left_out(tmp_path):
    assert made(
        tmp_path / "a", model_type="luke", entity_vocab_size=9, **SMALL
    ).caller.left_out() == ["entity_ids"]
    llava = {"model_type": "llava", "text_config": SMALL, "vision_config": TOWER}
    caller = made(tmp_path / "b", {"drop": ["pixel_values"]}, **llava).caller
    assert caller.layout.cached
    assert "pixel_values" in caller.left_out()


@pytest.mark.parametrize(
    ("model_type", "settings", "repairs"),
    [
        ("nemotron", SMALL | {"num_key_value_heads": None}, {"num_key_value_heads": 4}),
        ("reformer", {"architectures": ["ReformerModelWithLMHead"]}, {"is_decoder": True}),
        ("xmod", SMALL, {"default_language": "en_XX"}),
    ],
)
def test_a_config_that_cannot_run_is_completed(tmp_path, model_type, settings, repairs):
    assert made(tmp_path, model_type=model_type, **settings).repairs == repairs


def test_a_language_model_takes_its_own_part_of_the_config(tmp_path):
    text = SMALL | {"head_dim": 8, "intermediate_size_mlp": 16}
    under_test = made(
        tmp_path, model_type="llama4", architectures=["Llama4ForCausalLM"], text_config=text
    )
    assert under_test.model.config.model_type == "llama4_text"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "dinat"}, "needs the package natten, which is not installed$"),
        ({"model_type": "pp_chart2table_vision"}, "validate the model that this is a part of$"),
        ({"model_type": "edgetam_video_mask_decoder"}, "cannot make the inputs .* with -i$"),
        ({"model_type": "bert", **SMALL, "hidden_act": "magic"}, "transformers cannot build Bert"),
        (
            {"model_type": "bert", **SMALL, "max_position_embeddings": 2},
            r"the inputs that validate made \(input_ids, .* do not fit .* with -i$",
        ),
    ],
)
def test_a_model_that_cannot_be_made_gets_its_cause(tmp_path, settings, cause):
    with pytest.raises(onnxray.Error, match=cause):
        made(tmp_path, **settings)
