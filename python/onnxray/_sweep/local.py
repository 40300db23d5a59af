"""Jobs on this machine."""

import concurrent.futures
import contextlib
import os
import queue
import threading
from collections.abc import Generator

from .. import _native
from .._os.signals import LONGEST_WAIT_SECONDS
from . import rows
from .jobs import Job
from .process import Limits

# Each job uses several threads, and one of `validate` a gigabyte or more.
_CORES_A_JOB, _MOST_BY_DEFAULT = 2, 8

_Ended = queue.SimpleQueue[concurrent.futures.Future[rows.Row]]


def _next_row(ended: _Ended) -> rows.Row:
    while True:
        with contextlib.suppress(queue.Empty):
            return ended.get(timeout=LONGEST_WAIT_SECONDS).result()


def run_tasks(
    task: rows.Task, jobs: list[Job], limits: Limits, at_once: int | None
) -> Generator[rows.Row, None, None]:
    """Yields each job's row as it ends. Closing the generator stops the other jobs."""
    _, cores = _native.machine_limits()
    usual = max(1, min(cores // _CORES_A_JOB, _MOST_BY_DEFAULT))
    pool, stop = concurrent.futures.ThreadPoolExecutor(at_once or usual), threading.Event()
    try:
        ended: _Ended = queue.SimpleQueue()
        for job in jobs:
            pool.submit(task, job, os.getcwd(), limits, stop.is_set).add_done_callback(ended.put)
        for _ in jobs:
            yield _next_row(ended)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
