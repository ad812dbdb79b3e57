"""One campaign of a method on a table. Every method starts from the same rows."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.campaign.state import Campaign
from core.errors import RunError
from core.history import History, empty_history
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.priors import PRIORS, Priors
from core.problem import Candidates, Descriptors, Knob, Objective, Problem, Setting
from validation.regret.tables.protocol import Goals, Row, TableTask


@dataclass(frozen=True, eq=False)
class TableProblem:
    """Everything that a method knows before its first row.

    The `candidates` hold only the knobs and the context, and `offered` holds their knobs as one array. The
    `earlier` rows were measured under other labels of the `context`. The knobs carry any guesses.
    """

    knobs: tuple[Knob, ...]
    goals: Goals
    candidates: tuple[Row, ...]
    offered: Candidates
    context: Knob | None = None
    earlier: tuple[Row, ...] = ()
    descriptors: tuple[Descriptors, ...] = ()


class Chooser(Protocol):
    """A method during one campaign. It is given the rows tried, by candidate number, and returns numbers."""

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]: ...


@runtime_checkable
class Recommender(Protocol):
    """A method that can also name the candidate to adopt, whether or not it was tried."""

    def recommend(self, tried: Mapping[int, Row]) -> int: ...


TableMethod = Callable[[TableProblem, int], Chooser]


@dataclass(frozen=True)
class Visibility:
    """What a method sees.

    `knowledge` is about what the task offers beforehand: earlier rows, descriptors or a guess. `all_columns`
    adds the measured columns that are not objectives.
    """

    knowledge: Literal["given", "withheld", "shuffled"] = "given"
    all_columns: bool = False


@dataclass(frozen=True)
class Replay:
    """The numbers of the candidates tried, in order, and the seconds that each batch took to choose."""

    tried: tuple[int, ...]
    seconds: tuple[float, ...]
    recommended: int | None = None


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
    order, _ = task.order(seed)
    table, seen = _pose(task, visibility, seed)
    chooser = method(table, zlib.crc32(f"{task.table.name} {seed}".encode()) >> 2)

    def measure(numbers: Sequence[int]) -> dict[int, Row]:
        return dict(
            zip(numbers, _narrowed((task.table.rows[order[at]] for at in numbers), seen), strict=True)
        )

    known, seconds = measure(range(task.schedule.first_rows)), []
    for count in task.schedule.batches:
        started = clock()
        batch = chooser.choose(known, count, task.schedule.rows_tried[-1] - len(known))
        seconds.append(clock() - started)
        if not len(batch) == len({at for at in batch if 0 <= at < len(order) and at not in known}) == count:
            raise RunError(
                f"On {task.name}, seed {seed}, a method was asked for {count} untried rows "
                f"and chose {list(batch)} after {list(known)}."
            )
        known = known | measure(batch)
    if not task.recommends:
        return Replay(tuple(known), tuple(seconds))
    if not isinstance(chooser, Recommender):
        raise RunError(f"On {task.name} a method must recommend a row, and this one cannot.")
    return Replay(tuple(known), tuple(seconds), chooser.recommend(known))


def _pose(task: TableTask, visibility: Visibility, seed: int) -> tuple[TableProblem, list[str]]:
    """Return what a method is told at the start, and the columns that it sees in a measured row."""
    table, (order, earlier) = task.table, task.order(seed)
    context = None if visibility.knowledge == "withheld" else task.context
    given = [knob.name for knob in (*task.knobs, context) if knob]
    measured = sorted(set(table.rows[0]) - set(table.candidates.names))
    seen = [*given, *(measured if visibility.all_columns else dict(task.goals))]
    names = tuple(knob.name for knob in task.knobs)
    values = table.candidates.values[order][:, [table.candidates.names.index(name) for name in names]]
    levels = pmap({name: labels for name, labels in table.candidates.levels.items() if name in names})
    settings = tuple(table.settings[at] for at in order)
    problem = TableProblem(
        task.knobs,
        task.goals,
        settings if context == task.context else _narrowed(settings, given),
        Candidates(names, values, levels),
    )
    if visibility.knowledge == "withheld":
        return problem, seen
    results, descriptors = earlier, task.descriptors
    if visibility.knowledge == "shuffled":
        generator = task.generator(seed, 2)
        results = generator.permutation(earlier)
        descriptors = tuple(replace(each, values=generator.permutation(each.values)) for each in descriptors)
    pairs = zip(earlier, results, strict=True)
    rows = _narrowed((table.rows[result].update(table.settings[at]) for at, result in pairs), seen)
    if context:
        labels = {row[context.name] for row in (settings[0], *rows)}
        context = replace(context, choices=tuple(sorted(labels)))
    knobs = task.guessed_knobs(seed)
    return replace(problem, knobs=knobs, context=context, earlier=rows, descriptors=descriptors), seen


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
            descriptors=table.descriptors,
        )

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        untried = np.delete(self._table.offered.values, list(tried), axis=0)
        answer = self._campaign(tried, untried).ask(count, aim=self._aim, trials_left=trials_left)
        return [self._number(option.setting) for option in answer.options]

    def recommend(self, tried: Mapping[int, Row]) -> int:
        return self._number(self._campaign(tried, self._table.offered.values).recommend().options[0].setting)

    def _campaign(self, tried: Mapping[int, Row], offered: NDArray) -> Campaign:
        problem = replace(self._problem, candidates=replace(self._table.offered, values=offered))
        history = self._history((*self._table.earlier, *tried.values()))
        context = pmap({name: self._table.candidates[0][name] for name in problem.context})
        return Campaign(problem, history, self._policy, self._seed, self._priors, context)

    def _history(self, rows: Sequence[Row]) -> History:
        columns = rows[0] if rows else (*self._table.candidates[0], *dict(self._table.goals))
        empty = empty_history(self._problem, sorted(columns, key=str.casefold))
        if context := self._table.context:
            empty = replace(empty, levels=empty.levels.set(context.name, tuple(map(str, context.choices))))
        cells = [[empty.encode(name, row[name]) for name in empty.names] for row in rows]
        values = np.reshape(cells, (len(rows), len(empty.names)))
        was_set = np.tile(np.isin(empty.names, self._problem.knob_names), (len(rows), 1))
        return replace(empty, values=values, was_set=was_set)

    def _number(self, setting: Setting) -> int:
        offered = self._table.offered
        point = [
            offered.levels[name].index(str(setting[name])) if name in offered.levels else setting[name]
            for name in offered.names
        ]
        if not len(found := np.flatnonzero((offered.values == point).all(1))):
            raise RunError(f"cbo suggested {dict(setting)}, which is not among the candidates.")
        return int(found[0])
