"""``python -m onnxray``, and the native command's way to the commands that need Python."""

import os
import signal
import sys
from pathlib import Path

from . import _native
from ._extras import MissingExtraError

_INTERRUPTED = 128 + signal.SIGINT


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] != ["validate"]:
        native = str(Path(_native.__file__).with_name("onnxray"))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(native, [native, *arguments])
    from ._commands import validate

    try:
        return validate.main(arguments[1:])
    except (_native.Error, MissingExtraError) as error:
        print(f"onnxray: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
