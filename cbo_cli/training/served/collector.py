"""A round's states: from the run's folder if they are stored, and otherwise played by all the processes."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from multiprocessing import parent_process
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy

from cbo_cli.processes import in_order
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.storage.files import write_atomically
from cbo_cli.terminal.output import progress
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.config_file import Recipe
from core.errors import InputError
from core.policy.features import State
from core.policy.policies import Policy
from core.served.experience import Experience, collect, width_for
from core.served.scenarios import TRAINING, UNSEEN, scenario
from validation.served import Ending, judge

# MERGED The priced states of one campaign, as a file of a run. docs/formats.md describes it.


VERSION = 1
FOLDER = "states"
_DIGEST = hashlib.sha256().digest_size


def path_of(run: Path, number: int) -> Path:
    return run / FOLDER / f"{number:06d}.states"


def encode(experience: Experience | None) -> bytes:
    arrays = {"version": np.array(VERSION)}
    if experience is not None:
        arrays |= experience.states._asdict() | {"rewards": experience.rewards, "lessons": experience.lessons}
    body = safetensors.numpy.save(arrays)
    return body + hashlib.sha256(body).digest()


def decode(data: bytes, source: Path) -> Experience | None:
    body = data[:-_DIGEST]
    if hashlib.sha256(body).digest() != data[-_DIGEST:]:
        raise InputError(f"{source} is truncated or damaged. Restore it from a copy, or train again.")
    arrays = safetensors.numpy.load(body)
    if (version := arrays.pop("version").item()) != VERSION:
        raise InputError(f"{source} has format version {version}, but this cbo reads {VERSION}. Upgrade cbo.")
    if not arrays:
        return None
    return Experience(State(*(arrays[name] for name in State._fields)), arrays["rewards"], arrays["lessons"])


# MERGED Playing campaigns, in worker processes or in this one. The result does not depend on which.


Result = TypeVar("Result")


def states_of(recipe: Recipe, policy: Policy, number: int) -> bytes:
    played = scenario(recipe.config, recipe.systems, TRAINING, number)
    return encode(collect(played, policy, width_for(recipe.systems)))


def ending_of(recipe: Recipe, policy: Policy, beside_twin: bool, number: int) -> Ending:
    played = scenario(recipe.config, recipe.systems, UNSEEN, number)
    return judge(played, policy, width_for(recipe.systems) if beside_twin else None)


def results(tasks: Sequence[Callable[[], Result]], jobs: int) -> closing[Generator[Result, None, None]]:
    """In the order of the tasks. Workers run ahead while the caller deals with each result."""
    return closing(in_order(_run, tasks, jobs))


def _run(task: Callable[[], Result]) -> Result:
    if parent_process():
        _prepare_worker()
    return task()


@cache
def _prepare_worker() -> None:
    """Each would otherwise claim most of a GPU's memory."""
    jax.config.update("jax_platforms", "cpu")
    enable_compilation_cache()


# MERGED A round's states: from the run's folder if they are stored, and otherwise played by all
# MERGED the processes.


@dataclass(frozen=True)
class Collector:
    recipe: Recipe
    out: Path  # which only process 0 touches
    cluster: Cluster
    jobs: int

    def round(self, number: int, policy: Policy | None) -> list[Experience]:
        """Without a `policy` the round is past playing, since the one that played it has since learned."""
        count = self.recipe.config.campaigns
        numbers, found = range(number * count, (number + 1) * count), {}
        here = [at for at in numbers if self.cluster.writes and self._path(at).exists()]
        stored = json.loads(self.cluster.gather(json.dumps(here).encode())[0])
        missing = sorted(set(numbers) - set(stored))
        if missing and policy is None:
            raise InputError(
                f"{self._path(missing[0])} is missing. Restore it from a copy, or train into a new folder."
            )
        shared = (
            (at, self.cluster.gather(self._path(at).read_bytes() if self.cluster.writes else b"")[0])
            for at in stored
        )
        title = f"Playing the campaigns of round {number + 1}"
        for at, data in chain(shared, self._played(missing, policy, title) if policy and missing else ()):
            found[at] = decode(data, self._path(at))
        return [experience for at in numbers if (experience := found[at]) is not None]

    def _played(self, numbers: list[int], policy: Policy, title: str) -> Iterator[tuple[int, bytes]]:
        """The processes take the campaigns in turn. Each is stored as soon as process 0 has it."""
        size, total = self.cluster.size, self.recipe.config.campaigns
        tasks = [partial(states_of, self.recipe, policy, at) for at in numbers[self.cluster.index :: size]]
        with (
            results(tasks, self.jobs) as own,
            progress(title, total, total - len(numbers)) as advance,
        ):
            for first in range(0, len(numbers), size):
                for at, data in zip(
                    numbers[first : first + size], self.cluster.gather(next(own, b"")), strict=False
                ):
                    if self.cluster.writes:
                        self._path(at).parent.mkdir(exist_ok=True)
                        write_atomically(self._path(at), data)
                    advance()
                    yield at, data

    def _path(self, number: int) -> Path:
        return path_of(self.out, number)
