"""Generates with optimum. It needs an older transformers, so it runs in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / "build/optimum"


def in_own_process(script, *arguments):
    """Returns the JSON that the script prints last."""
    environment = os.environ | {"PYTHONPATH": f"{PACKAGES}{os.pathsep}{Path(__file__).parent}"}
    environment |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    line = [sys.executable, script, *map(str, arguments)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def generate(jobs):
    """Each job has a class of optimum's, a folder, a file of inputs and generate's options."""
    return in_own_process(__file__, json.dumps(jobs, default=str))


def model_class(kind):
    """torch and ONNX Runtime are our own environment's, whose other libraries do not fit."""
    sys.modules.update(diffusers=None, kernels=None)
    return getattr(importlib.import_module("optimum.onnxruntime"), kind)


def _generate(kind, folder, inputs, options):
    model = model_class(kind).from_pretrained(folder)
    import torch
    import transformers

    given = torch.load(inputs)
    if "text" in given:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
        given = tokenizer(given["text"], padding=True, return_tensors="pt")
        given.pop("token_type_ids", None)
    return model.generate(**given, **options).tolist()


if __name__ == "__main__":
    print(json.dumps([_generate(*job) for job in json.loads(sys.argv[1])]))
