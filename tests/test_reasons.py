"""The table of reason codes, against the manual and the source."""

import re

from command import ROOT

TABLE = ROOT / "src/findings/reason_table.h"
ROWS = re.findall(r'OXR_REASON\((\w+), "(\w+)", (?:NULL|"(.+)")\)', TABLE.read_text())


def test_the_manual_has_every_code_with_its_kind():
    page = (ROOT / "docs/reasons.md").read_text().partition("\n## ")[2]
    documented = re.findall(r"^\| `(\w+)` \|(?: `([\w -]+)` \|)?", page, re.MULTILINE)
    assert len(ROWS) == TABLE.read_text().count("\nOXR_REASON(")
    assert sorted(documented) == sorted((code, kind) for _, code, kind in ROWS)


def test_every_code_is_named_after_its_constant_and_is_used():
    native = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    python = "".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    used = set(re.findall(r"OXR_WHY_(\w+)", native))
    for name, code, _ in ROWS:
        assert name.lower() == code
        assert name in used or f'"{code}"' in python, name
