"""What a command costs: its time, and the peak of its private memory."""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np


def children_of(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def private_bytes(pid):
    """Anonymous memory of a process and its children, and the memory that they share, once."""
    anonymous = shared = 0
    for each in (pid, *children_of(pid)):
        fields = dict(
            line.split(":") for line in Path(f"/proc/{each}/status").read_text().splitlines()
        )
        anonymous += int(fields.get("RssAnon", "0").split()[0]) * 1024
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if "memfd" in str(link.readlink()):
            shared = link.stat().st_blocks * 512
    return anonymous + shared


def watched(command, output, most_seconds=np.inf, most_bytes=np.inf):
    """Its exit status, its seconds, and the peak of its private memory. A limit kills it."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=output)
    while process.poll() is None:
        try:
            if time.perf_counter() - start > most_seconds or peak > most_bytes:
                for each in (process.pid, *children_of(process.pid)):
                    os.kill(each, signal.SIGKILL)
            peak = max(peak, private_bytes(process.pid))
        except OSError:
            continue
        time.sleep(0.01)
    return process.returncode, time.perf_counter() - start, peak


def watch(command):
    with tempfile.TemporaryFile() as output:
        _, seconds, peak = watched(command, output)
        output.seek(0)
        return seconds, peak, json.load(output)


def cpu_seconds(command):
    """The CPU time of the command's own process and of its children, and its report."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output)
        # Until it is reaped, the process's own time can be told from its children's.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        children = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        return usage.ru_utime + usage.ru_stime - children, children, json.load(output)
