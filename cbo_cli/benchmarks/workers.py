"""Worker processes for the benchmarks."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor


def worker_pool(processes: int) -> ProcessPoolExecutor:
    """Workers start afresh, because a fork would copy JAX's threads in whatever state they are."""
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_follow_parent)


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """The most memory that this process, or the one that `usage` describes, has held."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _follow_parent() -> None:
    """End a worker quietly on Ctrl-C, and when the command dies: it would wait for work for ever."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()
