"""The child process in which the tools run. It answers each pickled order with an outcome."""

import os
import pickle

from ..._extras import MissingExtraError
from ..._machine import raise_if_short
from ..._native import ResourceError
from ..._text import first_line
from .tools import Order, carry_out


def _outcome(order: Order) -> tuple[str, str]:
    try:
        try:
            carry_out(order)
        except Exception as error:
            raise_if_short(error)
            raise
    except ResourceError as error:
        return "short", first_line(error)
    except MissingExtraError as error:
        return "missing", first_line(error)
    except Exception as error:
        return "failed", first_line(error)
    return "made", ""


def _serve() -> None:
    # The tools print, also from C++.
    with os.fdopen(os.dup(1), "wb") as answers, open(0, "rb") as orders:
        os.dup2(2, 1)
        while orders.peek(1):
            pickle.dump(_outcome(Order(*pickle.load(orders))), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
