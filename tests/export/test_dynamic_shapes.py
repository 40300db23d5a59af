import pytest
import torch
from torch.export import Dim

import onnxray
from onnxray import CoupleInputsDynamicShapes as Couple
from tiny_decoders import pairs

ones = torch.ones


class Add(torch.nn.Module):
    def forward(self, x, cache):
        return x.sum() + cache.layers[1].values


def inputs(batch, length):
    return {"x": ones(batch, 3), "cache": onnxray.make_dynamic_cache(pairs(2, batch, length))}


def test_all_dynamic_shapes():
    shapes = onnxray.all_dynamic_shapes_from_inputs((ones(2, 3), [ones(2)], 5))
    assert shapes == ({0: "d_0_0", 1: "d_0_1"}, [{0: "d_1_0"}], None)
    assert onnxray.all_dynamic_shapes_from_inputs([ones(2)], dim_prefix="n") == [{0: "n_0_0"}]


def test_auto_chooses_what_stands_for_a_dimension_that_varies():
    sets = [(ones(2, 3),), (ones(4, 3),)]
    assert onnxray.guess_dynamic_shapes_from_inputs(sets, auto=True) == (({0: Dim.AUTO},), {})
    assert onnxray.guess_dynamic_shapes_from_inputs(sets, auto="n") == (({0: "n_0_0"},), {})


@pytest.mark.parametrize("way", ["all", "guess"])
def test_torch_export_takes_the_shapes_of_a_cache(way):
    if way == "all":
        shapes = onnxray.all_dynamic_shapes_from_inputs(inputs(2, 3), Dim.AUTO)
    else:
        _, shapes = onnxray.guess_dynamic_shapes_from_inputs([inputs(2, 3), inputs(4, 5)])
        assert shapes["cache"] == [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC}] * 4
    program = torch.export.export(Add(), (), inputs(2, 3), dynamic_shapes=shapes)
    assert program.module()(**inputs(5, 7)).shape == (5, 2, 7, 8)


def test_model_inputs():
    sets = [((each["x"],), {"cache": each["cache"]}) for each in (inputs(1, 3), inputs(2, 3))]
    given = onnxray.ModelInputs(Add(), sets)
    shapes = given.guess_dynamic_shapes()
    assert shapes == (({0: Dim.DYNAMIC},), {"cache": [{0: Dim.DYNAMIC}] * 4})
    assert given.move_to_kwargs(*sets[0], shapes)[2] == ((), {"x": shapes[0][0], **shapes[1]})
    assert given.validate_inputs_for_export() == [({0: "d=[1]"}, [{0: "d=[1]"}] * 4), None]
    assert given.validate_inputs_for_export((({1: "n"},), {})) == [None, None]
    assert given.process_inputs([(1, 2), {"x": 3}]) == [((1, 2), {}), ((), {"x": 3})]
    assert given.guess_dynamic_dimensions(ones(2, 3), ones(2, 4), auto=True) == {1: Dim.AUTO}
    assert given.guess_dynamic_shape_object([ones(2)], [ones(3)], auto="n") == [{0: "n_0_0"}]
    with pytest.raises(ValueError, match="changes rank"):
        onnxray.guess_dynamic_shapes_from_inputs([(ones(2),), (ones(2, 2),)])


def test_sizes_that_export_freezes():
    kwargs = {"a": ones(1, 1), "b": (ones(0), ones(2)), "c": ones(2)}
    shapes = {"a": {0: "n"}, "b": ({0: "n"}, {0: "n"}), "c": {0: "n"}}
    found = Couple((), kwargs, shapes).invalid_dimensions_for_export()
    assert found == {"a": {0: "d=[1]"}, "b": ({0: "d=[0]"}, None)}


def test_changing_names_and_sizes():
    couple = Couple((ones(2, 3),), {"y": ones(2)}, {"x": {0: Dim("n"), 1: Dim.AUTO}, "y": {0: "n"}})
    assert couple.replace_by_string() == {"x": {0: "n", 1: "Dim0"}, "y": {0: "n"}}
    assert couple.replace_string_by()["y"] == {0: Dim.DYNAMIC}
    assert couple.replace_string_by(Dim.AUTO)["y"] == {0: Dim.AUTO}
    (x,), kwargs = couple.change_dynamic_dimensions({"n": 7})
    assert (x.shape, kwargs["y"].shape) == ((7, 4), (7,))
    assert couple.change_dynamic_dimensions({"n": 7}, only_desired=True)[0][0].shape == (7, 3)


def test_fakes_share_a_symbol_by_name():
    shapes = {"x": {0: "batch"}, "cache": [{0: "batch", 2: "past"}] * 4}
    fakes, context = onnxray.make_fake_with_dynamic_dimensions(inputs(1, 1), shapes)
    keys = fakes["cache"].layers[0].keys
    batch, past = keys.shape[0].node.expr, keys.shape[2].node.expr
    assert fakes["x"].shape[0].node.expr == batch != past
    other, _ = onnxray.make_fake_with_dynamic_dimensions(ones(4, 3), {0: "past"}, context)
    assert (other.shape[0].node.expr, other.shape[1]) == (past, 3)


@pytest.mark.parametrize("names", [["x", "cache"], Add()], ids=["list", "module"])
def test_names_pair_positional_arguments_with_shapes_in_another_order(names):
    couple = Couple((ones(2), ones(2)), {}, {"cache": {0: "n"}, "x": {0: "m"}}, args_names=names)
    (x, cache), kwargs = couple.change_dynamic_dimensions({"m": 5, "n": 7}, args_kwargs=True)
    assert (len(x), len(cache), kwargs) == (5, 7, {})
