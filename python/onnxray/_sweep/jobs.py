"""Makes a job for each model and combination of options, with its keys for the log."""

import dataclasses
import glob
import hashlib
import itertools
import math
import os
import platform
import shlex
import subprocess
from typing import Any

from .._commands import model_flags
from .._commands.parser import Parser
from .._native import Error
from .._os import command_lines
from .._os.exit_status import cause_of_death
from .._os.native_command import native_command
from .._validate import start
from .plan import Plan, with_slashes

# A sweep of this many takes a day at one job a second.
MOST_JOBS = 100_000
# Every job would write the same file.
_OUTPUTS = ("-o", "--output", "--dump-folder", "--save-ep", "--repro")
# These have a column of their own, or do not change what is run.
_NOT_IN_MODEL_FLAGS = (
    *("mid", "export", "opt", "dtype", "device", "trained", "subfolder", "mop", "iop"),
    *("repeat", "warmup", "verbose", "quiet", "json", "ort_logs"),
)


@dataclasses.dataclass(frozen=True)
class Job:
    """``arguments`` follow ``onnxray``. ``keys`` are in the job's row, however it ends.

    ``packages`` must be installed where it runs. ``earlier`` is the fingerprint in the log's row.
    """

    id: str
    label: str
    model: str
    arguments: list[str]
    keys: dict[str, Any]
    packages: tuple[str, ...] = ()
    earlier: str = ""


def _as_arguments(flag: str, value: str) -> list[str]:
    if flag == "patch" or value.lower() not in ("true", "false"):
        return [f"--{flag}", value] if value else []
    return [f"--{flag}" if value.lower() == "true" else f"--no-{flag}"]


def _validate_parser() -> Parser:
    parser = Parser("validate", "", "")
    model_flags.add_model_flags(parser, required=False)
    model_flags.add_export_flags(parser)
    return parser


def _packages(command: str, flags: list[str]) -> tuple[str, ...]:
    if command != "validate":
        return ()
    request = model_flags.read_request(_validate_parser().parse_args(flags))
    return (
        "torch",
        "transformers",
        *(["onnxruntime"] if start.use_of_onnxruntime(request) else []),
    )


def _validate_keys(flags: list[str]) -> dict[str, Any]:
    """Returns the keys that ``validate`` would write, so that a crashed job has them too."""
    parser = _validate_parser()
    given = parser.parse_args(flags)
    if given.mid:
        raise Error("the models go before --, not after -m")
    others = [
        f"{flag}={','.join(value) if isinstance(value, list) else value}"
        for flag, value in sorted(vars(given).items())
        if flag not in _NOT_IN_MODEL_FLAGS and value != parser.get_default(flag)
    ]
    return start.identity(model_flags.read_request(given)) | {"model_flags": " ".join(others)}


def _check_keys(flags: list[str]) -> dict[str, Any]:
    # `check` parses flags in order, so it reaches --help only if all the others are valid.
    tried = subprocess.run([native_command(), "check", *flags, "--help"], capture_output=True)
    if cause := cause_of_death(tried.returncode):
        raise Error(f"{native_command()} died of {cause}")
    if tried.returncode or not tried.stdout:
        raise Error(tried.stderr.decode(errors="replace").strip().removeprefix("onnxray: "))
    words = "".join(f" {x.lstrip('-')}" if x.startswith("-") else f"={x}" for x in flags)
    return {"machine": platform.machine(), "model_flags": words.strip()}


def _variants(plan: Plan) -> list[tuple[str, list[str], dict[str, Any]]]:
    """Returns the label, flags and keys of each combination of options."""
    variants = []
    for values in itertools.product(*map(dict.fromkeys, plan.vary.values())):
        chosen = list(zip(plan.vary, values, strict=True))
        flags = [*plan.flags, *(word for pair in chosen for word in _as_arguments(*pair))]
        for flag in (x.partition("=")[0] for x in flags if x.partition("=")[0] in _OUTPUTS):
            raise Error(f"{flag} would have every job write the same file; run a row's CMD with it")
        keys = (_validate_keys if plan.command == "validate" else _check_keys)(flags)
        words = "".join(f" {flag}={x}" for flag, x in chosen if x and len(plan.vary[flag]) > 1)
        variants.append((words, flags, keys | {"DATE": None}))
    # If two combinations have the same keys, as with --vary repeat=1,5, add their labels.
    if len({str(keys) for *_, keys in variants}) < len(variants):
        for words, _, keys in variants:
            keys["model_flags"] = (keys["model_flags"] + words).strip()
    return variants


def with_own_inputs(job: Job, folder: str) -> Job:
    """Adds ``NAME.npz`` if this machine has it now, as ``check`` does for several models."""
    beside = f"{job.model.removesuffix('.onnx')}.npz"
    chosen = any(flag.startswith(("-i", "--inputs", "--dim")) for flag in job.arguments)
    if job.arguments[0] != "check" or chosen or not os.path.isfile(os.path.join(folder, beside)):
        return job
    arguments = [*job.arguments, "--inputs", beside]
    keys = job.keys | {"CMD": command_lines.join(["onnxray", *arguments])}
    return dataclasses.replace(job, arguments=arguments, keys=keys)


def _models(plan: Plan) -> dict[str, str]:
    """For ``check``, a folder stands for the models in it."""
    models = {}
    for name, path in plan.models.items():
        if plan.command != "check" or not os.path.isdir(path):
            models[name] = path
        elif inside := sorted(glob.glob("**/*.onnx", root_dir=path, recursive=True)):
            models |= {with_slashes(os.path.join(name, x)): os.path.join(path, x) for x in inside}
        else:
            raise Error(f"{path}: no .onnx file in it")
    return models


def crossed(plan: Plan) -> list[Job]:
    models = _models(plan)
    if (total := len(models) * math.prod(map(len, plan.vary.values()))) > MOST_JOBS:
        raise Error(f"that makes {total:,} jobs, and a sweep takes at most {MOST_JOBS:,}")
    jobs, suite = [], plan.suite or plan.command
    variants = [(*each, _packages(plan.command, each[1])) for each in _variants(plan)]
    for (name, model), (words, flags, keys, packages) in itertools.product(
        models.items(), variants
    ):
        model = f"./{model}" if model.startswith("-") else model
        naming = ["-m", model] if plan.command == "validate" else [model]
        arguments = [plan.command, *naming, *flags]
        spelled = shlex.join([suite, plan.command, name, *flags]).encode(errors="replace")
        job = hashlib.sha256(spelled).hexdigest()[:16]
        own = {"suite": suite, "model_name": name, "model_id": None, "job": f"j{job}"}
        own["CMD"] = command_lines.join(["onnxray", *arguments])
        jobs.append(Job(f"j{job}", name + words, model, arguments, keys | own, packages))
    return list({job.id: job for job in jobs}.values())
