"""Makes the archive of the native command from a wheel, and leaves it beside that.

Usage: archive.py WHEEL
"""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path


def make_archive(wheel: Path) -> str:
    _, version, *_, tags = wheel.stem.split("-")
    platform = tags.split(".")[0]
    name = f"onnxray-{version}-{platform}"
    is_windows = platform.startswith("win")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(wheel) as contents:
        unpacked, folder = Path(scratch, "wheel"), Path(scratch, name)
        contents.extractall(unpacked)
        for part in ("bundled_onnxruntime", "licences"):
            shutil.copytree(unpacked / "onnxray" / part, folder / part)
        shutil.copy(unpacked / f"onnxray-{version}.dist-info/licenses/LICENSE", folder)
        for program in ("onnxray", "onnxray-worker"):
            file = f"{program}.exe" if is_windows else program
            Path(shutil.copy(unpacked / "onnxray" / file, folder)).chmod(0o755)
        kind = "zip" if is_windows else "gztar"
        return shutil.make_archive(str(wheel.resolve().parent / name), kind, scratch, name)


if __name__ == "__main__":
    print(make_archive(Path(sys.argv[1])))
