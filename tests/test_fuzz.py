"""A short, seeded pass of each fuzz target, with failing allocations."""

import os
import subprocess
from pathlib import Path

import pytest

import fuzz_seeds
from command import COMMAND

REPLAY = Path(COMMAND).with_name("fuzz_replay")
pytestmark = pytest.mark.skipif(not REPLAY.exists(), reason="`make test` builds fuzz_replay")

# Mutations and failed allocations for each seed.
EFFORT = dict.fromkeys(("json", "npy", "zip", "safetensors"), (2000, 100)) | {
    "protobuf": (200, 100),
    "graph": (6, 6),
    "evaluator": (30, 30),
    "locator": (20, 20),
    "ort": (40, 20),
    "profile": (100, 100),
    "protocol": (30, 20),
    "text": (300, 30),
}


def replay(target, files, folder, mutations=0, failures=0):
    line = [REPLAY, target, str(mutations), str(failures), *files]
    result = subprocess.run(
        line, capture_output=True, errors="replace", env=os.environ | {"TMPDIR": str(folder)}
    )
    assert result.returncode == 0, result.stderr[-4000:]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    fuzz_seeds.write(folder := tmp_path_factory.mktemp("seeds"), nodes_of_each_family=1)
    return folder


@pytest.mark.parametrize("target", EFFORT)
def test_mutations_and_failed_allocations_end_cleanly(tmp_path, seeds, target):
    replay(target, sorted((seeds / target).iterdir()), tmp_path, *EFFORT[target])
    assert not list(tmp_path.iterdir())
