"""Jobs on a Dask cluster. Each row comes back over its connection."""

import concurrent.futures
import itertools
import logging
import os
import sys
import warnings
from collections.abc import Generator
from typing import Any

import dask
import distributed

from .._extras import MissingExtraError
from .._native import Error
from .._text import first_line
from . import rows
from .jobs import Job
from .process import Limits

_CONNECT_SECONDS = 10


def _on_worker(work: rows.Task, job: Job, folder: str, limits: Limits) -> rows.Row:
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stopped() -> bool:
        """Dask cannot interrupt a task, when its client has gone or its worker is to close."""
        return bool(task.state == "cancelled" or worker.status.name in ("closing", "closed"))

    return work(job, folder, limits, stopped)


def _connect(address: str) -> Any:
    try:
        with warnings.catch_warnings():
            # Dask warns if versions differ. That does not matter, since a job has its own process.
            warnings.simplefilter("ignore")
            return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise Error(f"{address}: no Dask scheduler answers: {first_line(error)}") from error


def _row(address: str, job: Job, future: Any) -> rows.Row:
    try:
        row: rows.Row = future.result()
    except distributed.KilledWorker:
        return rows.failure(job, "worker", "each Dask worker that ran it died")
    except (concurrent.futures.CancelledError, OSError) as error:
        raise Error(f"{address}: the scheduler is gone; the same command resumes") from error
    except (Error, MissingExtraError):
        raise
    except Exception as error:
        raise Error(
            f"{address}: the cluster cannot run a job ({first_line(error)}); "
            "its scheduler and workers need the same onnxray"
        ) from error
    return row


def run_tasks(
    address: str, task: rows.Task, jobs: list[Job], limits: Limits, at_once: int | None
) -> Generator[rows.Row, None, None]:
    """Yields each job's row as it ends. Dask runs a job again if its worker dies."""
    # The client would log a traceback for errors that are reported here in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    settings = {"distributed.comm.timeouts.connect": f"{_CONNECT_SECONDS}s"}
    with dask.config.set(settings), _connect(address) as client:
        if not client.nthreads():
            print(f"waiting for a worker to join {address}", file=sys.stderr)
        waiting, running = iter(jobs), {}
        completed = distributed.as_completed(loop=client.loop)

        def submit(count: int | None) -> None:
            for job in itertools.islice(waiting, count):
                future = client.submit(_on_worker, task, job, os.getcwd(), limits, pure=False)
                running[future] = job
                completed.add(future)

        submit(at_once)
        for future in completed:
            yield _row(address, running.pop(future), future)
            future.release()
            submit(1)
