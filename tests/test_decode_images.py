"""Images through the decoder, against Pillow and transformers."""

import json
import struct
import zlib

import numpy as np
import pytest
import skimage.data
import transformers
from PIL import Image

from decoding import decode, tensor, written

FREE = [tensor("pixel_values", "float32", ["batch", "channels", "height", "width"])]
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
HALVES = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.5, 0.25, 0.2]}


@pytest.fixture
def picture(tmp_path):
    def save(image=PIXELS, name="a.png", **settings):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(tmp_path / name, **settings)
        return tmp_path / name

    return save


@pytest.fixture
def photographs(picture):
    cat = skimage.data.chelsea()
    shapes = [cat, cat.transpose(1, 0, 2)[:, :299], cat[:101], PIXELS]
    return [picture(pixels, f"{index}.png") for index, pixels in enumerate(shapes)]


def assert_as_transformers(name, config_path, photographs, tensors=FREE):
    config = json.loads(config_path.read_text())
    processor = getattr(transformers, f"{name}ImageProcessorPil").from_dict(config)
    result = decode(tensors, *photographs, preprocessor=config_path)
    assert (result.refusal, result.problems) == (None, [])
    for path, arrays in zip(photographs, result.samples, strict=True):
        expected = processor(Image.open(path), return_tensors="np")
        for each in tensors:
            np.testing.assert_array_equal(arrays[each["name"]], expected[each["name"]], strict=True)
    return result


@pytest.mark.parametrize(
    ("repository", "name"),
    [
        ("microsoft/resnet-50", "ConvNext"),
        ("google/vit-base-patch16-224", "ViT"),
        ("facebook/dinov2-small", "Bit"),
        ("facebook/detr-resnet-50", "Detr"),
    ],
)
def test_a_real_config_gives_the_arrays_of_transformers(hub_file, photographs, repository, name):
    mask = [tensor("pixel_mask", "int64", ["batch", "height", "width"])] * (name == "Detr")
    config = hub_file(repository, "preprocessor_config.json")
    result = assert_as_transformers(name, config, photographs, FREE + mask)
    [note] = result.notes
    assert note.endswith("as preprocessor_config.json says")
    assert "transformers" not in note


@pytest.mark.parametrize(
    ("name", "config"),
    [
        *(
            (name, {"size": 41, "crop_size": 44, **HALVES})
            for name in ("Bit", "CLIP", "DeiT", "MobileNetV1", "MobileNetV2")
        ),
        *(
            (name, {"size": 41, **HALVES})
            for name in ("Beit", "Blip", "Segformer", "Siglip", "ViT")
        ),
        *(
            (name, {"size": {"shortest_edge": 50, "longest_edge": 90}, **HALVES})
            for name in ("ConditionalDetr", "DeformableDetr")
        ),
        ("Detr", {"size": 50, "max_size": 90, **HALVES}),
        ("MobileViT", {"size": 48, "crop_size": 41}),
        ("ConvNext", {"size": 384, **HALVES}),
        ("ViT", {"do_resize": False, "do_rescale": False, **HALVES}),
    ],
)
def test_each_known_processor_has_its_defaults(tmp_path, photographs, name, config):
    path = written(tmp_path / "c.json", {"image_processor_type": f"{name}ImageProcessor", **config})
    assert not assert_as_transformers(name, path, photographs).says("transformers")


def test_other_steps_are_left_to_transformers(tmp_path, photographs):
    config = {
        "image_processor_type": "DPTImageProcessor",
        "size": {"height": 70, "width": 70},
        "keep_aspect_ratio": True,
        "ensure_multiple_of": 14,
    }
    path = written(tmp_path / "c.json", config)
    assert assert_as_transformers("DPT", path, photographs).says("transformers' DPT")


def test_an_unknown_step_without_a_processor_is_refused(tmp_path, picture):
    path = written(tmp_path / "c.json", {"size": 8, "do_thumbnail": True})
    assert "do_thumbnail" in decode(FREE, picture(), preprocessor=path).refusal


def test_the_config_is_found_above_a_linked_model_and_flags_override_it(tmp_path, picture):
    written(tmp_path / "preprocessor_config.json", {"size": {"longest_edge": 15}, **HALVES})
    (tmp_path / "onnx").mkdir()
    (model := tmp_path / "onnx/model.onnx").symlink_to(__file__)
    result = decode(FREE, picture(), model=model, std="2", channels="bgr")
    small = np.asarray(Image.fromarray(PIXELS).resize((15, 10), Image.Resampling.BILINEAR))
    expected = ((small / 255 - HALVES["image_mean"]) / 2).transpose(2, 0, 1)[None, ::-1]
    np.testing.assert_allclose(result.only["pixel_values"], expected, atol=1e-6)
    assert result.says("but for --std, --channels")


SCALED = PIXELS.astype(np.float32) / 255
GRAY = np.asarray(Image.fromarray(PIXELS).convert("L"))


@pytest.mark.parametrize(
    ("type", "dims", "expected"),
    [
        ("float32", [1, 3, 20, 30], SCALED.transpose(2, 0, 1)[None]),
        ("float32", ["n", None, None, 3], SCALED[None]),
        ("float32", [3, "h", "w"], SCALED.transpose(2, 0, 1)),
        ("float64", [20, 30, 3], PIXELS / 255),
        ("uint8", [None] * 4, PIXELS[None]),
        ("int32", [4, 20, 30, 3], PIXELS[None].astype(np.int32)),
        ("uint8", [1, 1, 20, None], GRAY[None, None]),
        ("uint8", ["n", 20, 30], GRAY[None]),
        ("uint8", [20, 30, 4], np.dstack([PIXELS, np.full_like(GRAY, 255)])),
    ],
)
def test_an_image_that_fits_is_only_laid_out(picture, type, dims, expected):
    tensors = [tensor("given_image", type, dims, given=True), tensor("size", "int64", [1, 2])]
    result = decode([*tensors, tensor("x", type, dims)], picture())
    assert list(result.only) == ["x"]
    np.testing.assert_array_equal(result.only["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("size", "sides", "expected"),
    [
        ((451, 300), [None, None], (288, 448)),
        ((3000, 2000), [None, None], (672, 1024)),
        ((300, 100), [48, None], (48, 144)),
        ((300, 100), [8, 9], (8, 9)),
    ],
)
def test_sizes(picture, size, sides, expected):
    image = Image.fromarray(PIXELS).resize(size)
    result = decode([tensor("x", "uint8", [*sides, 3])], picture(image, "a.BMP"))
    resized = image.resize(expected[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(result.only["x"], resized)
    assert result.says("resized to")


def test_flags_scale_the_pixels(picture):
    result = decode(FREE, picture(), scale="1/2", mean="1,2,3", std=4, channels="bgr")
    expected = (PIXELS[..., ::-1] / 2 - [1, 2, 3]) / 4
    np.testing.assert_array_equal(result.only["pixel_values"][0], expected.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"mean": "1,2"}, "--mean takes one number, or 3"),
        ({"std": "0"}, "--std cannot be 0"),
        ({"channels": "yuv"}, "--channels takes"),
        ({"scale": "1/255"}, "uint8, which cannot hold"),
        ({"preprocessor": "absent.json"}, "no file absent.json"),
    ],
)
def test_a_bad_flag_is_refused(picture, flags, words):
    assert words in decode([tensor("x", "uint8", [20, 30, 3])], picture(), **flags).refusal


def test_every_kind_of_pixel_becomes_upright_rgb(picture):
    image, exif = Image.fromarray(PIXELS), Image.Exif()
    exif[0x0112] = 6
    cases = {
        picture(np.rot90(PIXELS), "turned.png", exif=exif): PIXELS,
        picture(np.rot90(PIXELS), "turned.tif", exif=exif): PIXELS,
        picture(image.quantize(), "palette.gif"): image.quantize().convert("RGB"),
        picture(np.dstack([PIXELS, GRAY]), "alpha.png"): PIXELS,
        picture(GRAY.astype(np.uint16) * 257, "deep.png"): np.dstack([GRAY] * 3),
        picture(GRAY.astype(np.uint16) * 257, "deep.pgm"): np.dstack([GRAY] * 3),
        picture(image.convert("CMYK"), "print.tiff"): PIXELS,
        picture(image, "web.webp", lossless=True): PIXELS,
    }
    result = decode([tensor("x", "uint8", [None, None, 3])], *cases)
    assert result.rows("x") == [np.asarray(pixels).tolist() for pixels in cases.values()]
    assert all(map(result.says, ["EXIF", "16-bit", "transparency is dropped"]))


def test_a_damaged_image_is_a_problem_and_the_next_is_read(tmp_path, picture):
    cut, bomb = picture(name="cut.jpg"), picture(name="bomb.png")
    cut.write_bytes(cut.read_bytes()[:-200])
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + bomb.read_bytes()[24:29]
    content = bomb.read_bytes()
    bomb.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    files = {
        cut: "truncated",
        bomb: "decompression bomb",
        written(tmp_path / "text.png", "text"): "not an image",
        picture(SCALED[..., 0], "float.tif"): "no known range",
        tmp_path / "absent.png": "No such file",
        written(tmp_path / "labels.txt", "cat\n"): "no input that takes text",
        written(tmp_path / "labels.csv", "file,label\na.png,1\n"): "the table has 1 column",
    }
    result = decode([tensor("x", "float32", [1, 3, 8, 8])], *files, picture())
    assert len(result.samples) == 1
    for (_, problem), words in zip(result.problems, files.values(), strict=True):
        assert words in problem


def test_a_model_that_decodes_gets_the_file(picture):
    path = picture(name="a.jpg")
    result = decode([tensor("image", "uint8", ["n"])], path)
    assert result.only["image"].tobytes() == path.read_bytes()


def test_a_name_picks_the_input(picture):
    tensors = [tensor(name, "float32", [1, 3, 8, 8]) for name in ("left", "right")]
    assert list(decode(tensors, picture(), name="right").only) == ["right"]
