"""Jobs on this machine."""

import concurrent.futures
import os
import threading
from collections.abc import Generator

from .. import _native
from . import rows
from .jobs import Job
from .process import Limits

# Each job uses several threads, and one of `validate` a gigabyte or more.
_CORES_A_JOB, _MOST_BY_DEFAULT = 2, 8


def run_tasks(
    task: rows.Task, jobs: list[Job], limits: Limits, at_once: int | None
) -> Generator[rows.Row, None, None]:
    """Yields each job's row as it ends. Closing the generator stops the other jobs."""
    _, cores = _native.machine_limits()
    usual = max(1, min(cores // _CORES_A_JOB, _MOST_BY_DEFAULT))
    pool, stop = concurrent.futures.ThreadPoolExecutor(at_once or usual), threading.Event()
    try:
        futures = [pool.submit(task, job, os.getcwd(), limits, stop.is_set) for job in jobs]
        for future in concurrent.futures.as_completed(futures):
            yield future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
