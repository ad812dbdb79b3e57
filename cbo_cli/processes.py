"""Running work in worker processes, and measuring a process's peak memory."""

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

_MOST_WINDOWS_WORKERS = 61  # Windows can wait on 63 handles at once, and the pool needs two for itself.


def worker_pool(processes: int) -> ProcessPoolExecutor:
    """Return a pool of spawned workers. A fork would copy JAX's threads in whatever state they are."""
    processes = min(processes, _MOST_WINDOWS_WORKERS) if host.WINDOWS else processes
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_follow_parent)


def in_order(
    work: Callable[[_Item], _Result], items: Sequence[_Item], processes: int
) -> Generator[_Result, None, None]:
    """Yield `work(item)` for each item in order, on up to `processes` single-threaded processes."""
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
    """Count the cores that this process may run on, or all cores where the system does not say."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def peak_bytes(usage: Any = None) -> int:
    """Return the peak resident memory of this process, or of the one whose POSIX `usage` is given."""
    if sys.platform == "win32" or host.WINDOWS:
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit


def wait_for_peak(process: subprocess.Popen) -> int:
    """Wait for `process` to end, and return its peak resident memory in bytes."""
    if sys.platform == "win32" or host.WINDOWS:
        return _watch_peak(process)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return peak_bytes(usage)


def _watch_peak(process: subprocess.Popen) -> int:
    """Poll the peak memory of a process and its children, which Windows reports only while they live.

    The children count because a virtual environment's Python runs as a child of its launcher.
    """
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
    """Make a worker end quietly on Ctrl-C, and when its parent dies, or it would wait for work for ever."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()
