"""What a small copy keeps of its architecture, and the inputs that come with it."""

import copy

import pytest
import torch

import architectures
import onnxray
from folders import llama, with_config
from onnxray._validate import start
from onnxray._validate.request import Recipe
from onnxray._validate.settings import longest_text
from onnxray._validate.tasks import TASKS


def small(name, folder, **arguments):
    return onnxray.get_untrained_model_with_inputs(architectures.write(name, folder), **arguments)


def test_the_task_of_every_architecture_is_inferred(tmp_path):
    assert set(architectures.ARCHITECTURES) == set(TASKS)
    for task, entries in architectures.ARCHITECTURES.items():
        folder = architectures.write(next(iter(entries)), tmp_path / task)
        assert start.open_model(Recipe(model_id=str(folder))).infer_task() == task


@pytest.mark.parametrize(
    "name", ["BART", "Whisper", "MPNet", "CLIP", "SAM", "LLaVA", "Stable Diffusion U-Net"]
)
def test_the_inputs_run_and_their_dynamic_axes_are_those_that_vary(tmp_path, name):
    data = small(name, tmp_path)
    assert data["n_weights"] < 10e6
    for key in ("inputs", "inputs2", "inputs_batch1"):
        data["model"](**copy.deepcopy(data[key]))
    for key, tensor in data["inputs"].items():
        for axis in range(tensor.ndim) if torch.is_tensor(tensor) else ():
            if data["inputs2"][key].shape[axis] != tensor.shape[axis]:
                assert axis in data["dynamic_shapes"][key]


def test_the_size_of_the_image_can_be_chosen(tmp_path):
    sizes = {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 8, 8, 8]}
    options = {"image_height": 40, "image_width": 56}
    data = small("ResNet", tmp_path, model_kwargs=sizes, inputs_kwargs=options)
    assert data["inputs"]["pixel_values"].shape[2:] == (40, 56)
    assert data["dynamic_shapes"]["pixel_values"] == {0: "batch_size"}


def test_a_mask_can_be_asked_for_with_any_number_of_points(tmp_path):
    data = small("SAM", tmp_path)
    assert set(data["dynamic_shapes"]["input_points"]) == {0, 1, 2}


def test_each_kind_of_layer_the_window_and_grouped_heads_are_kept(tmp_path):
    data = small("Gemma 3", tmp_path)
    config = data["configuration"]
    assert config.layer_types == ["sliding_attention", "full_attention"]
    assert 1 < config.num_key_value_heads < config.num_attention_heads
    mask = data["inputs_past_window"]["attention_mask"]
    assert mask.shape[1] > config.sliding_window
    assert not mask[-1, 0]


def test_dense_and_expert_layers_are_kept(tmp_path):
    dense, sparse = small("DeepSeek-V3", tmp_path)["model"].model.layers
    assert not hasattr(dense.mlp, "experts")
    assert 1 < sparse.mlp.config.num_experts_per_tok < sparse.mlp.config.n_routed_experts


def test_long_rope_keeps_its_scale_and_is_tried_on_both_sides(tmp_path):
    data = small("Phi-3, long RoPE", tmp_path)
    config = data["configuration"]
    threshold = config.rope_parameters["original_max_position_embeddings"]
    assert config.max_position_embeddings / threshold == 131072 / 4096
    lengths = [data[f"inputs_{name}_rope"]["position_ids"].max() + 1 for name in ("at", "after")]
    assert lengths == [threshold, threshold + 1]


def test_a_real_window_is_passed_without_a_prompt_that_long(tmp_path):
    folder = llama(tmp_path, model_type="mistral", architectures=None, sliding_window=4096)
    inputs = onnxray.get_untrained_model_with_inputs(folder, same_as_pretrained=True)[
        "inputs_past_window"
    ]
    assert inputs["past_key_values"].get_seq_length() > 4096


def test_one_position_more_or_one_key_less_moves_the_logits(tmp_path):
    data = small("Llama", tmp_path)
    run = lambda **change: data["model"](**copy.deepcopy(data["inputs"]) | change).logits  # noqa: E731
    positions, mask = data["inputs"]["position_ids"], data["inputs"]["attention_mask"].clone()
    mask[:, 0] = 0
    for changed in (run(position_ids=positions + 1), run(attention_mask=mask)):
        assert (changed - run()).abs().max() > 0.05 * run().abs().max()


def test_the_image_still_matters_at_the_end_of_a_deep_network(tmp_path):
    folder = with_config(tmp_path, model_type="mobilenet_v2", depth_multiplier=0.35, image_size=64)
    data = onnxray.get_untrained_model_with_inputs(folder)
    first, second = data["model"](**data["inputs"]).logits
    assert (first - second).abs().max() > 0.01 * first.abs().max()


def test_options_win_over_the_shrinking_and_reach_the_text_model(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 10.0}
    options = {"num_hidden_layers": 3, "rope_scaling": rope, "attn_implementation": "eager"}
    data = small("LLaVA", tmp_path, model_kwargs=options, inputs_kwargs={"batch_size": 4})
    text = data["model"].model.language_model
    assert (len(text.layers), text.config._attn_implementation) == (3, "eager")
    assert len(data["inputs"]["input_ids"]) == 4
    assert "inputs_past_rope" in data


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hiden_size": 8}, "did you mean hidden_size"),
        ({"hidden_size": "big"}, "takes a value such as 32"),
        ({"num_attention_heads": 5}, "--mop"),
        ({"hidden_act": "magic"}, "--mop"),
        ({"attn_implementation": "someone/kernel"}, "--trust-remote-code"),
    ],
)
def test_a_bad_option_gets_one_line(tmp_path, options, cause):
    with pytest.raises(onnxray.Error, match=cause) as caught:
        onnxray.get_untrained_model_with_inputs(llama(tmp_path), model_kwargs=options)
    assert "\n" not in str(caught.value)


def test_a_models_own_code_does_not_run_unless_trusted(own_code):
    _, folder, _ = own_code("pass\nraise SystemExit\nif 0:\n    def f():")
    with pytest.raises(onnxray.Error, match="--trust-remote-code"):
        onnxray.get_untrained_model_with_inputs(folder)


def test_a_heads_short_table_of_positions_does_not_cap_the_text():
    head = {"depth_decoder_config": {"max_position_embeddings": 9}}
    assert longest_text({"max_position_embeddings": 3000, **head}) == 3000
    assert longest_text(head) == 9
