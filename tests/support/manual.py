"""The examples in the manual."""

import re
import shlex


def lines_of(page):
    blocks = re.findall(
        r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    lines = re.findall(r"^(?:\$ )?onnxray (.*)", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
