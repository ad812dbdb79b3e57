"""A round's states: from the run's folder if they are stored, and otherwise played by all the processes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from cbo_cli.storage.files import write_atomically
from cbo_cli.terminal.output import progress
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.recipe import Recipe
from cbo_cli.training.served import players, states_file
from core.errors import InputError
from core.policy.policies import Policy
from core.served.experience import Experience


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
            found[at] = states_file.decode(data, self._path(at))
        return [experience for at in numbers if (experience := found[at]) is not None]

    def _played(self, numbers: list[int], policy: Policy, title: str) -> Iterator[tuple[int, bytes]]:
        """The processes take the campaigns in turn. Each is stored as soon as process 0 has it."""
        size, total = self.cluster.size, self.recipe.config.campaigns
        tasks = [
            partial(players.states_of, self.recipe, policy, at) for at in numbers[self.cluster.index :: size]
        ]
        with (
            players.results(tasks, self.jobs) as own,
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
        return states_file.path_of(self.out, number)
