"""Running the tools in a child process, so that one that crashes or hangs ends only itself."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

from ..._native import ResourceError
from ..._os import process_group
from ..._os.exit_status import cause_of_death
from ..._os.signals import result_of
from .recipes import Recipe

# A tool gets this long, and a second more for each megabyte of the model.
_SECONDS, _BYTES_PER_SECOND = 600, 1e6


class ToolProcess:
    """``folder`` takes what the tools leave in their current and temporary folders."""

    def __init__(self, folder: Path, samples: Path, model_bytes: int) -> None:
        self._folder, self._samples = folder, samples
        self._seconds = _SECONDS + model_bytes / _BYTES_PER_SECOND
        self._child: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()
        # Windows has no way to read a pipe with a time limit, so a thread waits for the answer.
        self._reader = concurrent.futures.ThreadPoolExecutor(1)

    def _start(self) -> subprocess.Popen[bytes]:
        started = process_group.started(
            [sys.executable, "-m", f"{__package__}.tool_server"],
            scratch_parent=self._folder,
            variables={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
        )
        return self._resources.enter_context(started).process

    def run(self, recipe: Recipe, source: Path, target: Path) -> tuple[str, str]:
        """Returns "made", "missing" or "failed", and for the last two the cause."""
        child = self._child = self._child or self._start()
        assert child.stdin
        assert child.stdout
        order = recipe.tool, source.absolute(), target, dict(recipe.settings), self._samples
        try:
            pickle.dump(order, child.stdin)
            child.stdin.flush()
            answer = self._reader.submit(pickle.load, child.stdout)
            outcome, cause = result_of(answer, self._seconds)
        except TimeoutError:
            self.close()
            return "failed", f"the tool did not end in {self._seconds:.0f} s"
        except (OSError, EOFError):
            status = child.wait()
            self.close()
            how = cause_of_death(status) or f"status {status}"
            return "failed", f"the tool's process ended with {how}"
        if outcome == "short":
            raise ResourceError(cause)
        return outcome, cause

    def close(self) -> None:
        if child := self._child:
            self._child = None
            # The pipes close after the kill, which ends a read that is still waiting.
            with contextlib.suppress(OSError), child:
                self._resources.close()
