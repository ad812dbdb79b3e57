"""Worker processes, and the memory that a process has held."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from cbo_cli import host
from core.errors import RunError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def worker_pool(processes: int) -> ProcessPoolExecutor:
    """Workers start afresh, because a fork would copy JAX's threads in whatever state they are."""
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_follow_parent)


def in_order(
    work: Callable[[_Item], _Result], items: Sequence[_Item], processes: int
) -> Generator[_Result, None, None]:
    """The result of each item, worked out in this process or in several."""
    if processes == 1 or len(items) <= 1:
        yield from map(partial(_on_one_thread, work), items)
        return
    with worker_pool(min(processes, len(items))) as pool:
        try:
            yield from pool.map(partial(_on_one_thread, work), items)
        except BrokenExecutor as error:
            raise RunError("A worker was killed, perhaps for lack of memory. Use fewer --jobs.") from error
        finally:
            pool.shutdown(cancel_futures=True)


def _on_one_thread(work: Callable[[_Item], _Result], item: _Item) -> _Result:
    with threadpool_limits(1):
        return work(item)


def usable_cores() -> int:
    """Those that this process may run on, where the system tells."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def peak_bytes(usage: Any = None) -> int:
    """The most memory that this process, or the one whose POSIX `usage` is given, has held."""
    if sys.platform == "win32" or host.WINDOWS:
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit


def wait_for_peak(process: subprocess.Popen) -> int:
    """Wait for `process` to end, and give the most memory that it held."""
    if sys.platform == "win32" or host.WINDOWS:
        return _watch_peak(process)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return peak_bytes(usage)


def _watch_peak(process: subprocess.Popen) -> int:
    """Windows tells only while the process lives, and runs a virtual environment's Python as its child."""
    import psutil

    peak = 0
    while process.returncode is None:
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(process.pid)
            peak = max(peak, *(each.memory_info().peak_wset for each in (watched, *watched.children())))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
    return peak


def _follow_parent() -> None:
    """End a worker quietly on Ctrl-C, and when the command dies: it would wait for work for ever."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()
