"""One method on one table: the same first rows and the same loop for every method."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np
from pyrsistent import pmap

from core.campaign.state import Campaign
from core.errors import RunError
from core.history import History, empty_history, tell
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.priors import PRIORS, Priors
from core.problem import Candidates, Knob, Objective, Problem, Setting
from validation.regret.tables.protocol import BATCH_SIZE, BATCHES, FIRST_ROWS, Goals, Row, TableTask

# MERGED One method on one table: the same first rows and the same loop for every method.


@dataclass(frozen=True, eq=False)
class Briefing:
    """All that a method knows before its first row. `candidates` hold the knobs and the context alone.

    The `earlier` rows were measured under the other labels of the `context`.
    """

    knobs: tuple[Knob, ...]
    goals: Goals
    candidates: tuple[Row, ...]
    context: Knob | None = None
    earlier: tuple[Row, ...] = ()


class Chooser(Protocol):
    """A method during one campaign. `tried` holds the measured rows in order, by their candidate's number."""

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]: ...


TableMethod = Callable[[Briefing, int], Chooser]


@dataclass(frozen=True)
class Sight:
    """Whether a method is given the earlier rows, and the measured columns that are not objectives."""

    earlier_rows: bool = True
    all_columns: bool = False


@dataclass(frozen=True)
class Replay:
    """The numbers of the candidates tried, in order, and the seconds that each batch took to choose."""

    tried: tuple[int, ...]
    seconds: tuple[float, ...]


@dataclass(frozen=True)
class RandomRows:
    """Untried rows, at random."""

    briefing: Briefing
    seed: int

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        untried = np.setdiff1d(np.arange(len(self.briefing.candidates)), list(tried))
        return np.random.default_rng((self.seed, len(tried))).choice(untried, count, replace=False).tolist()


def replay(
    task: TableTask, method: TableMethod, sight: Sight, seed: int, clock: Callable[[], float]
) -> Replay:
    """Play a campaign. `clock` times each batch, which includes updating the model but not setting it up."""
    rows, earlier = task.deal(seed)
    context = task.context if sight.earlier_rows else None
    given = [knob.name for knob in (*task.knobs, context) if knob]
    measured = set(rows[0]) - {knob.name for knob in task.table.knobs}
    seen = [*given, *(measured if sight.all_columns else dict(task.goals))]
    briefing = Briefing(
        task.knobs, task.goals, _narrowed(rows, given), context, _narrowed(earlier if context else (), seen)
    )
    chooser = method(briefing, zlib.crc32(f"{task.table.name} {seed}".encode()) >> 2)
    tried, seconds = list(range(FIRST_ROWS)), []
    for batches_left in range(BATCHES, 0, -1):
        known = dict(zip(tried, _narrowed((rows[number] for number in tried), seen), strict=True))
        started = clock()
        batch = chooser.choose(known, BATCH_SIZE, batches_left * BATCH_SIZE)
        seconds.append(clock() - started)
        if not len(batch) == len(set(batch) & set(range(len(rows))) - set(tried)) == BATCH_SIZE:
            raise RunError(
                f"On {task.name}, seed {seed}, a method was asked for {BATCH_SIZE} untried rows "
                f"and chose {list(batch)} after {tried}."
            )
        tried += batch
    return Replay(tuple(tried), tuple(seconds))


def _narrowed(rows: Iterable[Row], names: Sequence[str]) -> tuple[Row, ...]:
    return tuple(pmap({name: row[name] for name in names}) for row in rows)


# MERGED This product on a table: a designed campaign whose candidates are the untried rows.


class Designed:
    """Nothing is carried between batches: each starts from the rows, as `cbo suggest` does."""

    def __init__(
        self, briefing: Briefing, seed: int, *, policy: Policy, aim: Aim = "balanced", priors: Priors = PRIORS
    ) -> None:
        self._briefing, self._seed, self._policy, self._aim, self._priors = (
            briefing,
            seed,
            policy,
            aim,
            priors,
        )
        (target, goal), *others = briefing.goals
        self._problem = Problem(
            target,
            goal,
            briefing.knobs,
            designed=True,
            context=(briefing.context.name,) if briefing.context else (),
            objectives=tuple(Objective(*other) for other in others),
        )
        settings = [self._setting(row) for row in briefing.candidates]
        self._numbers = {setting: number for number, setting in enumerate(settings)}
        self._candidates = Candidates.of(settings)

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        untried = replace(self._candidates, values=np.delete(self._candidates.values, list(tried), axis=0))
        problem = replace(self._problem, candidates=untried)
        history = self._history((*self._briefing.earlier, *tried.values()))
        context = pmap({name: self._briefing.candidates[0][name] for name in problem.context})
        campaign = Campaign(problem, history, self._policy, self._seed, self._priors, context)
        answer = campaign.ask(count, aim=self._aim, trials_left=trials_left)
        return [self._number(option.setting) for option in answer.options]

    def _history(self, rows: Sequence[Row]) -> History:
        history = empty_history(self._problem, sorted(rows[0], key=str.casefold))
        if context := self._briefing.context:
            history = replace(
                history, levels=history.levels.set(context.name, tuple(map(str, context.choices)))
            )
        return reduce(lambda known, row: tell(known, self._setting(row), row), rows, history)

    def _setting(self, row: Row) -> Row:
        return pmap({name: row[name] for name in self._problem.knob_names})

    def _number(self, setting: Setting) -> int:
        if (number := self._numbers.get(pmap(setting))) is None:
            raise RunError(f"cbo suggested {dict(setting)}, which is not among the candidates.")
        return number
