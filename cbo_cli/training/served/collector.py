"""Collecting the states of each round of the served loop, and storing them as one file a campaign.

A campaign that is not stored yet is played by a worker process; the result does not depend on which.
docs/formats.md describes the files.
"""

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
from validation.served import CampaignScores, judge

VERSION = 1
STATES_FOLDER = "states"
_DIGEST = hashlib.sha256().digest_size

Result = TypeVar("Result")


def path_of(run: Path, number: int) -> Path:
    return run / STATES_FOLDER / f"{number:06d}.states"


def encode(experience: Experience | None) -> bytes:
    """Write a campaign's states as safetensors, followed by their SHA-256."""
    arrays = {"version": np.array(VERSION)}
    if experience is not None:
        arrays |= experience.states._asdict() | {
            "rewards": experience.rewards,
            "lessons": experience.knowledge_gradients,
        }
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


def states_of(recipe: Recipe, policy: Policy, number: int) -> bytes:
    """Play the training campaign `number`, and return the bytes of its file."""
    played = scenario(recipe.config, recipe.systems, TRAINING, number)
    return encode(collect(played, policy, width_for(recipe.systems), recipe.config.rewards))


def unseen_scores(recipe: Recipe, policy: Policy, with_agreement: bool, number: int) -> CampaignScores:
    """Play and score the unseen campaign `number`."""
    played = scenario(recipe.config, recipe.systems, UNSEEN, number)
    return judge(played, policy, width_for(recipe.systems) if with_agreement else None)


def results(tasks: Sequence[Callable[[], Result]], jobs: int) -> closing[Generator[Result, None, None]]:
    """Run the tasks on `jobs` workers, and yield their results in order while the workers go on."""
    return closing(in_order(_run, tasks, jobs))


def play_unseen(
    recipe: Recipe, policies: Sequence[Policy], count: int, jobs: int, with_agreement: bool = False
) -> list[list[CampaignScores]]:
    """Score each policy on the first `count` unseen campaigns. `with_agreement` applies to the first policy.

    They share one pool of workers, which takes long to start.
    """
    tasks = [
        partial(unseen_scores, recipe, policy, with_agreement and not place, at)
        for place, policy in enumerate(policies)
        for at in range(count)
    ]
    campaigns = []
    with results(tasks, jobs) as played, progress("Playing unseen campaigns", len(tasks)) as advance:
        for scores in played:
            campaigns.append(scores)
            advance()
    return [campaigns[first : first + count] for first in range(0, len(campaigns), count)]


def _run(task: Callable[[], Result]) -> Result:
    if parent_process():
        _prepare_worker()
    return task()


@cache
def _prepare_worker() -> None:
    """Keep a worker on the CPU, since each would otherwise claim most of a GPU's memory."""
    jax.config.update("jax_platforms", "cpu")
    enable_compilation_cache()


@dataclass(frozen=True)
class Collector:
    """Gives every process of the cluster the states of a round."""

    recipe: Recipe
    out: Path  # the run's folder, which only process 0 touches
    cluster: Cluster
    jobs: int

    def round(self, number: int, policy: Policy | None) -> list[Experience]:
        """Return the experience of round `number`, reading what is stored and playing the rest.

        `policy` is None if the one that played this round has since been updated. A missing file is then an
        error.
        """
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
        """Play the campaigns, which the processes take in turn. Process 0 stores each as it arrives."""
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
