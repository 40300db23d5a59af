"""Running the tools in a child process, so that one that crashes or hangs ends only itself."""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import subprocess
import sys
from pathlib import Path

from ..._native import ResourceError
from .recipes import Recipe

# A tool gets this long, and a second more for each megabyte of the model.
_SECONDS, _BYTES_PER_SECOND = 600, 1e6


class ToolProcess:
    """``folder`` takes what the tools leave in their current and temporary folders."""

    def __init__(self, folder: Path, samples: Path, model_bytes: int) -> None:
        self._folder, self._samples = folder, samples
        self._seconds = _SECONDS + model_bytes / _BYTES_PER_SECOND
        self._child: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        return subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.tool_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
            env=os.environ | {"PYTHONPATH": path, "TMPDIR": str(self._folder)},
        )

    def run(self, recipe: Recipe, source: Path, target: Path) -> tuple[str, str]:
        """Returns "made", "missing" or "failed", and for the last two the cause."""
        child = self._child = self._child or self._start()
        assert child.stdin
        assert child.stdout
        order = recipe.tool, source.absolute(), target, dict(recipe.settings), self._samples
        try:
            pickle.dump(order, child.stdin)
            child.stdin.flush()
            if not select.select([child.stdout], [], [], self._seconds)[0]:
                self.close()
                return "failed", f"the tool did not end in {self._seconds:.0f} s"
            outcome, cause = pickle.load(child.stdout)
        except (BrokenPipeError, EOFError):
            status = child.wait()
            self.close()
            how = f"signal {-status}" if status < 0 else f"status {status}"
            return "failed", f"the tool's process ended with {how}"
        if outcome == "short":
            raise ResourceError(cause)
        return outcome, cause

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with contextlib.suppress(BrokenPipeError), child:
                child.kill()
