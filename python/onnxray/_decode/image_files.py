"""Opens an image file as upright 8-bit pixels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .._text import first_line
from .answers import UnreadableError
from .request import Request

# Pillow goes by content, and would hand some other formats to outside programs.
_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "TIFF", "GIF", "PPM"]
_ORIENTATION = 0x0112


def _loaded(path: Path, request: Request) -> Image.Image:
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=_FORMATS)
            several = getattr(image, "is_animated", False)
            turned = image.getexif().get(_ORIENTATION, 1) != 1
            upright = ImageOps.exif_transpose(image)
        except UnidentifiedImageError:
            raise UnreadableError("not an image in a known format") from None
        # Pillow's decoders raise many types on damaged files.
        except Exception as error:
            raise UnreadableError(f"the image cannot be decoded: {first_line(error)}") from None
    if several:
        request.note("only the first frame of an image file is read")
    if turned:
        request.note("images are turned upright as their EXIF tags say")
    return upright


def open_image(path: Path, mode: str, on_white: bool, request: Request) -> Image.Image:
    """`mode` is L, RGB or RGBA. The first two drop transparency, or blend it if `on_white`."""
    image = _loaded(path, request)
    if image.mode.startswith(("I", "F")):
        wide = np.asarray(image)
        if image.mode == "F" or wide.min() < 0 or wide.max() > 0xFFFF:
            raise UnreadableError("its 32-bit pixels have no known range; save them as .npy")
        request.note("16-bit images are brought to 0-255")
        image = Image.fromarray(np.rint(wide / 257).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        image = image.convert("RGBA")
        if on_white:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        request.note(f"transparency is {'blended with white' if on_white else 'dropped'}")
    return image.convert(mode)
