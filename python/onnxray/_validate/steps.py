"""Validation from start to end: the model, its input sets, the export, and the files kept."""

import copy
import dataclasses
import os
import pathlib
import tempfile
import time

from .._files import replacing, scratch_folder
from .._native import Error
from .._report import Finding
from .._report_builder import fault, note
from . import folder, manifest, optimizers, real_data, summary
from .comparison import GENERATION
from .export_run import ExportRun, Progress, timed
from .files import Files
from .libraries import open_library
from .model_under_test import ModelUnderTest, create
from .outcome import Outcome
from .plans import Sizes
from .request import Request, unknown
from .sets import InputSet, dynamic_axes, make_sets
from .settings import Settings, find


def _one_size(under_test: ModelUnderTest, cause: Finding) -> Finding:
    height, width = under_test.caller.dimensions(Sizes(1, 1)).image()
    message = (
        f"the file takes images of {height}x{width} only, and PyTorch takes others\n"
        f"with the size left free, {cause.message.splitlines()[0]}\n"
        "--iop image_height and image_width ask for one size"
    )
    return fault("one_image_size", message, module=cause.module, source=cause.source)


@dataclasses.dataclass
class Validation:
    """Its fields are set step by step, so after a failure they tell which step failed."""

    request: Request
    outcome: Outcome
    progress: Progress
    under_test: ModelUnderTest | None = None
    sets: list[InputSet] = dataclasses.field(default_factory=list)
    export: ExportRun | None = None
    data: real_data.Data | None = None

    def _create(self, saved: Settings, subfolder: str) -> ModelUnderTest:
        request = self.request
        with timed(self.outcome, self.progress, "create_torch_model", "making the model"):
            self.under_test = under_test = create(open_library(request.recipe, saved, subfolder))
            self.data = real_data.read(under_test, request.data) if request.quantization else None
            self.sets = make_sets(under_test.caller)
            names = [*(each.name for each in self.sets), GENERATION]
            if wrong := [name for name in request.tolerated_sets if name not in names]:
                raise unknown("input set", wrong[0], names)
            optimizers.fusion_kinds(request.fusions)
        self.outcome.summary |= summary.of_model(under_test, self.sets[0])
        self.outcome.remarks |= summary.remarks(under_test, self.outcome.summary)
        if names := under_test.untrained:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            message = f"the checkpoint lacks {names[0]}{more}, so the file has random values there"
            self.outcome.findings.append(note("untrained_weights", message, tensors=names))
        if cause := under_test.caller.cache_refusal:
            message = f"the file has no cache, since PyTorch refuses one: {cause}"
            self.outcome.findings.append(note("no_cache", message))
        if names := under_test.caller.left_out():
            message = f"the file has no input for {', '.join(names)}, which the model also takes"
            self.outcome.findings.append(note("input_left_out", f"{message}\n-i gives your own"))
        return under_test

    def _run_export(
        self, under_test: ModelUnderTest, sets: list[InputSet], place: pathlib.Path
    ) -> ExportRun:
        request, outcome = self.request, copy.deepcopy(self.outcome)
        export = ExportRun(request, under_test, sets, place, outcome, self.progress, self.data)
        export.run()
        return export

    def _at_one_size(
        self, under_test: ModelUnderTest, failed: ExportRun, place: pathlib.Path
    ) -> ExportRun | None:
        """Exports again for the config's image size alone, and returns that run if it is right.

        Its verdict is still a fault, but its file is of some use.
        """
        axes = dynamic_axes(under_test.caller, self.sets)
        varies = any("height" in names.values() for names in axes.values())
        made_for_one = find(under_test.caller.settings, "image_size", "sample_size")
        if not (varies and made_for_one) or self.request.stop_if_static:
            return None
        export = self._run_export(under_test, make_sets(under_test.caller, one_size=True), place)
        if export.outcome.verdict != "ok":
            return None
        export.outcome.findings.insert(0, _one_size(under_test, failed.outcome.report().faults[0]))
        export.outcome.one_image_size = True
        return export

    def _export_and_keep(self, under_test: ModelUnderTest, scratch: pathlib.Path) -> None:
        export = self._run_export(under_test, self.sets, scratch / "first")
        if export.outcome.verdict == "fault":
            export = self._at_one_size(under_test, export, scratch / "second") or export
        self.export, self.sets, self.outcome = export, export.sets, export.outcome
        if self.request.folder and export.files:
            self._keep(under_test, export.files, pathlib.Path(self.request.folder))

    def _keep(self, under_test: ModelUnderTest, files: Files, place: pathlib.Path) -> None:
        request, outcome, target = self.request, self.outcome, place / files.paths[-1].name
        earlier, ours = manifest.read(place)
        is_source = os.path.isdir(source := request.recipe.model_id) and place.samefile(source)
        has_own_settings = is_source or folder.holds_other_settings(place, ours)
        if has_own_settings:
            message = f"{place} has a config or a tokenizer of its own, so it gets only ONNX files"
            outcome.findings.append(note("folder_incomplete", message))
        else:
            folder.complete(under_test, files)
        others = sorted(x.name for x in files.folder.iterdir() if ".onnx" not in x.name)
        is_apart = request.exporter_options.get("external_data", request.exporter == "modelbuilder")
        names = {file.name for file in files.folder.iterdir() if file.suffix != ".data"}
        replaces = target.exists()
        files.unmap_weights()
        with replacing(target, as_one_file=not is_apart) as path:
            for file in files.folder.iterdir():
                file.replace(path.with_name(file.name))
        names |= manifest.data_files(place, names)
        for file in ours:
            if file.name not in names and (".onnx" in file.name or not has_own_settings):
                file.unlink(missing_ok=True)
        model = f"{'' if request.recipe.trained else 'a random copy of '}{source}"
        manifest.write(place, model, names)
        outcome.summary["onnx_filename"] = str(target)
        written = ", ".join([*(each.name for each in files.paths), *others])
        outcome.remarks["file_written"] = f"written to {place}: {written}"
        if earlier != model and (earlier or replaces):
            outcome.remarks["file_written"] += f"; that replaces {earlier or target.name}"

    def run(self, saved: Settings, subfolder: str) -> None:
        start, place = time.perf_counter(), self.request.folder
        try:
            under_test = self._create(saved, subfolder)
            if self.request.exporter:
                with scratch_folder(place) as scratch:
                    self._export_and_keep(under_test, scratch)
        except OSError as error:
            where = error.filename or place or tempfile.gettempdir()
            raise Error(f"{where}: {error.strerror or error}") from error
        finally:
            self.outcome.summary = summary.versions() | self.outcome.summary
            self.outcome.summary["time_total"] = round(time.perf_counter() - start, 3)
