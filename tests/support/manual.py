"""The `onnxray` commands in the manual, each with what manual.toml expects of it."""

import dataclasses
import re
import shlex
import tomllib
from pathlib import Path

from command import ROOT, SUPPORT

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXPECTED = tomllib.loads((SUPPORT / "manual.toml").read_text())
STATUS = {"ok": 0, "fault": 1, "unchecked": 2}


@dataclasses.dataclass
class Example:
    """A command of a page. The other fields are explained in manual.toml."""

    line: str
    verdict: str | None = None
    files: dict[str, str] = dataclasses.field(default_factory=dict)
    older_runtime: bool = False
    not_run: str | None = None

    @property
    def words(self):
        return [self.files.get(word, word) for word in words_of(self.line)]

    def check(self, status, printed="", folder=Path()):
        """Asserts the verdict, and that the files named by `-o` were written."""
        assert status == STATUS[self.verdict], f"{self.line}: not {self.verdict}\n{printed}"
        # Python also exits with 1 when it crashes.
        assert "Traceback (most recent call last)" not in printed, printed
        words = self.words
        for at, word in enumerate(words):
            if word == "-o":
                assert (folder / words[at + 1]).exists(), self.line


def blocks_of(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def lines_in(language, block):
    """The commands in a block, without the program's name, comments or extra spaces."""
    if language not in ("sh", "bash", "console"):
        return []
    lines = re.findall(r"^(?:\$ )?onnxray (.*)", block.replace("\\\n", " "), re.MULTILINE)
    return [" ".join(line.partition(" #")[0].split()) for line in lines]


def lines_of(page):
    return [line for block in blocks_of(page) for line in lines_in(*block)]


def words_of(line):
    """The arguments, up to a redirection."""
    return shlex.split(line.partition(" >")[0])


def example(page, line):
    entry = EXPECTED.get(page, {}).get(line)
    assert entry, f'add `"{line}" = "ok"`, or "fault", under [{page}] in tests/support/manual.toml'
    return Example(line, entry) if isinstance(entry, str) else Example(line, **entry)


def examples_of(page):
    """The page's commands that tests run, in order."""
    examples = [example(page, line) for line in lines_of(page)]
    return [each for each in examples if not each.not_run]
