"""The node at which ONNX Runtime fails, as a NodeProto."""

import os
from collections.abc import Mapping
from typing import Any

import onnx

from .._evaluators.runtime import Providers, provider_keywords
from .._jobs import run
from .._report import RunError


def investigate_onnxruntime_issue(
    proto: Any,
    *,
    providers: Providers = None,
    feeds: Mapping[str, Any] | None = None,
    verbose: int = 0,
    quiet: bool = False,
) -> Any:
    """Runs the model as :func:`run` does, and raises its RunError if a node fails.

    With ``quiet``, returns that node instead. Inputs that ``feeds`` lacks are generated.
    """
    try:
        run(proto, feeds, **provider_keywords(providers))
    except RunError as error:
        if verbose:
            print(error.report)
        on_file = isinstance(proto, str | os.PathLike)
        nodes = (onnx.load(proto, load_external_data=False) if on_file else proto).graph.node
        for finding in error.report.faults if quiet else ():
            for node in nodes:
                if node.name in finding.nodes or {*node.output} & {*finding.tensors}:
                    return node
        raise
    return None
