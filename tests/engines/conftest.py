import os

import pytest

import other_engines


@pytest.fixture(autouse=True)
def _engines_on_the_path(monkeypatch):
    if not other_engines.FOLDER.exists() and not os.environ.get("CI"):
        pytest.skip("`make build/engines` installs the other engines")
    for name, value in other_engines.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
