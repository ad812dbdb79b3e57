"""One campaign of a method on a table. Every method starts from the same rows."""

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


@dataclass(frozen=True, eq=False)
class TableProblem:
    """Everything that a method knows before its first row.

    The `candidates` hold only the knobs and the context. The `earlier` rows were measured under the other
    labels of the `context`.
    """

    knobs: tuple[Knob, ...]
    goals: Goals
    candidates: tuple[Row, ...]
    context: Knob | None = None
    earlier: tuple[Row, ...] = ()


class Chooser(Protocol):
    """A method during one campaign. It is given the rows tried, by candidate number, and returns numbers."""

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]: ...


TableMethod = Callable[[TableProblem, int], Chooser]


@dataclass(frozen=True)
class Visibility:
    """Whether a method sees the earlier rows, and the measured columns that are not objectives."""

    earlier_rows: bool = True
    all_columns: bool = False


@dataclass(frozen=True)
class Replay:
    """The numbers of the candidates tried, in order, and the seconds that each batch took to choose."""

    tried: tuple[int, ...]
    seconds: tuple[float, ...]


@dataclass(frozen=True)
class RandomRows:
    """The baseline that picks untried rows at random."""

    table: TableProblem
    seed: int

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        untried = np.setdiff1d(np.arange(len(self.table.candidates)), list(tried))
        return np.random.default_rng((self.seed, len(tried))).choice(untried, count, replace=False).tolist()


def replay(
    task: TableTask, method: TableMethod, visibility: Visibility, seed: int, clock: Callable[[], float]
) -> Replay:
    """Play one campaign. `clock` times each batch, including the model's update but not its set-up."""
    rows, earlier = task.deal(seed)
    context = task.context if visibility.earlier_rows else None
    given = [knob.name for knob in (*task.knobs, context) if knob]
    measured = set(rows[0]) - {knob.name for knob in task.table.knobs}
    seen = [*given, *(measured if visibility.all_columns else dict(task.goals))]
    table = TableProblem(
        task.knobs, task.goals, _narrowed(rows, given), context, _narrowed(earlier if context else (), seen)
    )
    chooser = method(table, zlib.crc32(f"{task.table.name} {seed}".encode()) >> 2)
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


class Designed:
    """This product on a table, as a designed campaign whose candidates are the untried rows.

    Nothing is carried between batches: each starts from the rows, as `cbo suggest` does.
    """

    def __init__(
        self,
        table: TableProblem,
        seed: int,
        *,
        policy: Policy,
        aim: Aim = "balanced",
        priors: Priors = PRIORS,
    ) -> None:
        self._table, self._seed = table, seed
        self._policy, self._aim, self._priors = policy, aim, priors
        (target, goal), *others = table.goals
        self._problem = Problem(
            target,
            goal,
            table.knobs,
            designed=True,
            context=(table.context.name,) if table.context else (),
            objectives=tuple(Objective(*other) for other in others),
        )
        settings = [self._setting(row) for row in table.candidates]
        self._numbers = {setting: number for number, setting in enumerate(settings)}
        self._candidates = Candidates.of(settings)

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        untried = replace(self._candidates, values=np.delete(self._candidates.values, list(tried), axis=0))
        problem = replace(self._problem, candidates=untried)
        history = self._history((*self._table.earlier, *tried.values()))
        context = pmap({name: self._table.candidates[0][name] for name in problem.context})
        campaign = Campaign(problem, history, self._policy, self._seed, self._priors, context)
        answer = campaign.ask(count, aim=self._aim, trials_left=trials_left)
        return [self._number(option.setting) for option in answer.options]

    def _history(self, rows: Sequence[Row]) -> History:
        history = empty_history(self._problem, sorted(rows[0], key=str.casefold))
        if context := self._table.context:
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
