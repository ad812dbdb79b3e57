"""Stores each finished campaign in a file of its own, so that a long benchmark can resume."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pyrsistent import pmap

from cbo_cli.benchmarks.regret.methods import Entrant
from cbo_cli.storage.files import write_atomically
from cbo_cli.terminal.output import plain_data
from core.errors import InputError
from validation.regret.campaign import Run, Step
from validation.regret.suites import Task

FORMAT_VERSION = 1

T = TypeVar("T")


class _Fingerprinted(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...


class _Versioned(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...


@dataclass(frozen=True)
class Job:
    """One campaign: a method on a task, with a seed."""

    task: Task
    entrant: Entrant
    seed: int


@dataclass(frozen=True)
class Cache:
    """A folder of campaigns. A path depends on all that could change its result, so none is ever stale."""

    root: Path

    def load(self, job: Job) -> Run | None:
        return read_entry(self._run_path(job), _run)

    def store(self, job: Job, run: Run) -> None:
        write_entry(self._run_path(job), run)

    def span(self, task: Task) -> tuple[float, float]:
        """The expected target when doing nothing and at the optimum, which is searched for only once."""
        path = self._folder(task.suite.name, task) / "span.json"
        span = read_entry(path, _pair)
        if span is None:
            span = task.simulator.span()
            write_entry(path, span)
        return span

    def run_path(self, suite: str, task: _Fingerprinted, entrant: _Versioned, seed: int) -> Path:
        name = entrant.name.replace(":", "-")  # Windows allows no colon.
        return self._folder(suite, task) / f"{name}-{_digest(entrant.version)}-{seed}.json"

    def _folder(self, suite: str, task: _Fingerprinted) -> Path:
        return self.root / f"v{FORMAT_VERSION}" / suite / _digest(task.name + task.fingerprint)

    def _run_path(self, job: Job) -> Path:
        return self.run_path(job.task.suite.name, job.task, job.entrant, job.seed)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_entry(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(plain_data(content)).encode())


def read_entry(path: Path, build: Callable[[Any], T]) -> T | None:
    if not path.exists():
        return None
    try:
        return build(json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The cached result {path} is damaged. Delete it to have it run again.") from error


def _pair(stored: Any) -> tuple[float, float]:
    first, second = stored
    return float(first), float(second)


def _step(stored: Any) -> Step:
    interval = None if stored["interval"] is None else _pair(stored["interval"])
    return Step(pmap(stored["setting"]), float(stored["value"]), interval, float(stored["seconds"]))


def _run(stored: Any) -> Run:
    parents = None if stored["parents"] is None else pmap(stored["parents"])
    trials, ends = tuple(map(_step, stored["trials"])), tuple(map(_step, stored.get("ends", ())))
    trials_only = _run(stored["trials_only"]) if stored.get("trials_only") else None
    return Run(trials, _step(stored["final"]), parents, int(stored["peak_bytes"]), ends, trials_only)
