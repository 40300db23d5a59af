"""``python -m onnxray``, and the native command's way to the commands that need Python."""

import gc
import importlib
import os
import sys

from . import _native
from ._extras import MissingExtraError
from ._machine import raise_if_short
from ._os.console import prepare_streams
from ._os.native_command import become_native_command


def _needs_python(arguments: list[str]) -> bool:
    """The native command does the rest, which includes refusing a line that it cannot parse."""
    if not arguments:
        return False
    try:
        needs_python, _ = _native.read_command_line(tuple(map(os.fsencode, arguments)))
    except _native.Error:
        return False
    return needs_python


def _run(name: str, arguments: list[str]) -> int:
    _native.catch_exit(True)
    try:
        status = int(importlib.import_module(f"onnxray._commands.{name}").main(arguments))
        sys.stdout.flush()
        return status
    except _native.Error:
        raise
    except Exception as error:
        raise_if_short(error)
        raise
    finally:
        _native.catch_exit(False)


def main() -> int:
    arguments = sys.argv[1:]
    if not _needs_python(arguments):
        become_native_command(arguments)
    prepare_streams()
    # At its defaults, the collector takes a third of the time of importing torch and exporting.
    gc.set_threshold(500_000, 50)
    # NumPy's OpenBLAS, which no command needs much, raises SIGINT if it cannot start its threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run(arguments[0], arguments[1:])
    except (_native.Error, MissingExtraError) as error:
        print(f"onnxray: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        # Python then ends by the signal, which also stops a shell's loop.
        sys.excepthook = lambda *failure: None
        raise
    except BrokenPipeError:
        # The interpreter would otherwise complain as it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except Exception:
        # Python's own status would be 1, which here means a faulty model.
        sys.excepthook(*sys.exc_info())
        return 2
    finally:
        gc.freeze()


if __name__ == "__main__":
    sys.exit(main())
