"""An adapter for IREE: onnxray check model.onnx --runtime examples/iree_adapter.py"""

import subprocess
import sys

import iree.compiler
import iree.runtime
import numpy as np

NAME = "IREE"


def load(path, options):
    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", path]
    imported = subprocess.run(importer, capture_output=True, text=True)
    if imported.returncode:
        raise RuntimeError(imported.stderr.splitlines()[-1])
    flags = [f"--{key}={value}" for key, value in options.items()]
    code = iree.compiler.compile_str(
        imported.stdout,
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=host", *flags],
    )
    module = iree.runtime.load_vm_flatbuffer(code, driver="local-task")
    main = module[module.vm_module.function_names[0].removesuffix("$async")]

    def run(inputs):
        results = main(*inputs.values())
        return [np.array(each) for each in (results if isinstance(results, tuple) else [results])]

    return run
