"""Validation from start to end: the model, its input sets, the trial, and the files kept."""

import copy
import dataclasses
import pathlib
import tempfile
import time
from typing import Any

from .._files import replacing, scratch_folder
from .._native import Error
from . import optimizers, summary
from .comparison import GENERATION
from .libraries import open_library
from .outcome import Outcome, finding
from .plans import Sizes
from .request import Request, unknown
from .sets import InputSet, dynamic_axes, make_sets
from .settings import Settings, find, has_shifted_windows
from .subject import Subject, create
from .trial import Progress, Trial, timed


def _note_one_size(outcome: Outcome, subject: Subject, reason: str, **place: Any) -> None:
    height, width = subject.caller.dimensions(Sizes(1, 1)).image()
    message = (
        f"the file takes images of {height}x{width} only, which --iop image_height and image_width "
        f"change\nwith the size left free, {reason}"
    )
    outcome.findings.insert(0, finding("note", "frozen", message, **place))
    outcome.qualifier = ", at one size of image"


@dataclasses.dataclass
class Validation:
    """Filled in as it goes, so that it tells how far a failed one came."""

    request: Request
    outcome: Outcome
    progress: Progress
    subject: Subject | None = None
    sets: list[InputSet] = dataclasses.field(default_factory=list)
    trial: Trial | None = None

    def _create(self, saved: Settings, subfolder: str) -> Subject:
        request = self.request
        with timed(self.outcome, self.progress, "create_torch_model", "making the model"):
            self.subject = subject = create(open_library(request.recipe, saved, subfolder))
            self.sets = make_sets(subject.caller)
            names = [*(each.name for each in self.sets), GENERATION]
            if wrong := [name for name in request.tolerated_sets if name not in names]:
                raise unknown("input set", wrong[0], names)
            optimizers.fusion_kinds(request.fusions)
        self.outcome.summary |= summary.of_model(subject, self.sets[0])
        self.outcome.about = summary.about(subject, self.outcome.summary)
        if names := subject.untrained:
            more = f" and {len(names) - 1} more" * (len(names) > 1)
            message = f"the checkpoint lacks {names[0]}{more}, so the file has random values there"
            self.outcome.findings.append(finding("note", "untrained", message, tensors=names))
        if cause := subject.caller.passed_over:
            message = f"the file has no cache, since PyTorch refuses one: {cause}"
            self.outcome.findings.append(finding("note", "cache", message))
        if has_shifted_windows(subject.caller.settings):
            reason = "export takes minutes and freezes the branches that pad the windows"
            _note_one_size(self.outcome, subject, reason)
        return subject

    def _try(self, subject: Subject, sets: list[InputSet], folder: pathlib.Path) -> Trial:
        trial = Trial(
            self.request, subject, sets, folder, copy.deepcopy(self.outcome), self.progress
        )
        trial.run()
        return trial

    def _at_one_size(self, subject: Subject, failed: Trial, folder: pathlib.Path) -> Trial | None:
        """A model made for one size of image is still of use if no other size exports."""
        axes = dynamic_axes(subject.caller, self.sets)
        varies = any("height" in names.values() for names in axes.values())
        made_for_one = find(subject.caller.settings, "image_size", "sample_size")
        if not (varies and made_for_one) or self.request.stop_if_static:
            return None
        trial = self._try(subject, make_sets(subject.caller, one_size=True), folder)
        if trial.outcome.verdict != "ok":
            return None
        cause = failed.outcome.ordered()[0]
        reason = cause.message.splitlines()[0]
        _note_one_size(trial.outcome, subject, reason, module=cause.module, source=cause.source)
        return trial

    def _export(self, subject: Subject, scratch: pathlib.Path) -> None:
        trial = self._try(subject, self.sets, scratch / "first")
        if trial.outcome.verdict == "fault":
            trial = self._at_one_size(subject, trial, scratch / "second") or trial
        self.trial, self.sets, self.outcome = trial, trial.sets, trial.outcome
        if self.request.folder and trial.exported and trial.exported.file:
            target = pathlib.Path(self.request.folder, trial.exported.file.name)
            with replacing(target) as path:
                for file in trial.folder.iterdir():
                    file.replace(path.with_name(file.name))
            self.outcome.summary["onnx_filename"] = str(target)
            self.outcome.about.append(f"written to {target}")

    def run(self, saved: Settings, subfolder: str) -> None:
        start, folder = time.perf_counter(), self.request.folder
        try:
            subject = self._create(saved, subfolder)
            if self.request.exporter:
                with scratch_folder(folder) as scratch:
                    self._export(subject, scratch)
        except OSError as error:
            place = error.filename or folder or tempfile.gettempdir()
            raise Error(f"{place}: {error.strerror or error}") from error
        finally:
            self.outcome.summary |= summary.versions()
            self.outcome.summary["time_total"] = round(time.perf_counter() - start, 3)
