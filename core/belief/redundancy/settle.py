"""Removing redundancy from a problem and its rows, so that it cannot pass for evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.belief.redundancy.aborted import spoilt_readings
from core.belief.redundancy.derived import Copy, derived_columns, find_copies, monotone_columns
from core.belief.redundancy.repeats import repeated_rows
from core.history import History
from core.messages import Message
from core.problem import Problem, Tie

_FEWEST_ROWS = 5
_SAMPLE = 1000  # the most rows in which formulas are sought
_SIZES = 1e-100, 1e100  # The squares of columns beyond these would leave float64.


class Settled(NamedTuple):
    """A problem and a history with their redundancy removed, and what to tell the user of that."""

    problem: Problem
    history: History
    copies: tuple[tuple[str, ...], ...] = ()  # groups of columns that are one quantity, the leader first
    cautions: tuple[str, ...] = ()


def settle(problem: Problem, history: History) -> Settled:
    """Blank spoilt readings, count repeated rows once, take derived columns for results, and merge copies."""
    names, cautions = history.names, []
    if history.failed_rows and (spoilt := spoilt_readings(problem, history)).any():
        cautions.append(_spoilt_caution(history, spoilt))
        history = history.without_cells(spoilt)
    if len(history) < _FEWEST_ROWS or problem.target not in names:
        return Settled(problem, history, cautions=tuple(cautions))
    if (repeated := repeated_rows(history, names.index(problem.target))).any():
        cautions.append(_repeats_caution(history, np.flatnonzero(repeated)))
        history = history.without_rows(repeated)

    required = {cause for cause, _ in problem.required}
    kept = {*problem.knob_names, *problem.context, *required}
    exact = history if history.sides is None else history.without_cells(history.sides != 0)
    copies = _copies(problem, exact, required)
    derived = _worked_out(exact, problem.target, kept, problem.results, copies)
    cautions += [
        _derived_caution(problem.target, name, others)
        for name, others in derived.items()
        if name not in problem.outputs
    ]
    results = (*problem.results, *derived)

    copies = [copy for copy in copies if names[copy.leader] not in results]
    links = [Tie(names[leader], names[follower], offset, slope) for leader, follower, offset, slope in copies]
    leaders = dict.fromkeys(link.leader for link in links)
    groups = tuple((name, *(link.follower for link in links if link.leader == name)) for name in leaders)
    cautions += [_copies_caution(problem, group) for group in groups]
    if derived or links:
        stated = {*problem.required, *problem.forbidden}
        silent = [(link.follower, name) for link in links for name in names if name != link.follower]
        silent += [  # A computed column has no causes outside its formula, unless it is an output.
            (cause, name)
            for name, others in derived.items()
            for cause in names
            if others and name not in problem.outputs and cause not in (name, problem.target, *others)
        ]
        ties = [link for link in links if link.follower in problem.knob_names and link not in problem.ties]
        problem = replace(
            problem,
            results=results,
            forbidden=(*problem.forbidden, *(edge for edge in silent if edge not in stated)),
            ties=(*problem.ties, *ties),
        )
    return Settled(problem, history, groups, tuple(cautions))


def worked_out(history: History, target: str, kept: Sequence[str] = ()) -> dict[str, tuple[str, ...]]:
    """Map each column that was computed from the target to the other columns in its formula.

    The columns in `kept` are never taken to be computed.
    """
    if len(history) < _FEWEST_ROWS:
        return {}
    history = history.without_rows(repeated_rows(history, history.names.index(target)))
    columns = sorted(_numeric(history, (target,)), key=lambda at: history.names[at] not in kept)
    return _worked_out(history, target, set(kept), (), find_copies(history.values, columns, lambda _: True))


def _numeric(history: History, but: Sequence[str]) -> list[int]:
    """Return the numeric columns, except `but`, whose values can safely be squared."""
    sizes = np.fmax.reduce(np.abs(history.values), axis=0)
    usable = np.flatnonzero((sizes > _SIZES[0]) & (sizes < _SIZES[1])).tolist()
    return [at for at in usable if history.names[at] not in (*but, *history.levels)]


def _copies(problem: Problem, history: History, required: set[str]) -> list[Copy]:
    """Find the copied columns, preferring as leaders the knobs, required causes and context.

    A part of a mixture is never a follower, since its sum already ties it, and nor is a required cause.
    """
    names, gaps, settings = history.names, np.isnan(history.values).sum(0), history.was_set.sum(0)
    leading = required.union(*(mixture.knobs for mixture in problem.mixtures))

    def rank(at: int) -> tuple[int, ...]:
        roles = (problem.knob_names, leading, problem.context)
        return (*(names[at] not in role for role in roles), -settings[at], gaps[at])

    columns = sorted(_numeric(history, (problem.target, *problem.results)), key=rank)
    return find_copies(history.values, columns, lambda at: names[at] not in leading)


def _worked_out(
    history: History, target: str, kept: set[str], results: Sequence[str], copies: Sequence[Copy]
) -> dict[str, tuple[str, ...]]:
    names, goal = history.names, history.names.index(target)
    numeric, followers = _numeric(history, results), {copy.follower for copy in copies}
    free = {at for at in np.flatnonzero(~history.was_set.any(0)).tolist() if names[at] not in kept}
    free -= {copy.leader for copy in copies if copy.follower not in free}
    columns = [at for at in numeric if at != goal and at not in followers]
    suspects = [at for at in columns if at in free]
    verdicts = [at for at in free if len(history.levels.get(names[at], ())) == 2 and names[at] not in results]
    if goal not in numeric or not suspects + verdicts:
        return {}
    values = history.values[subsample(np.flatnonzero(~np.isnan(history.values[:, goal])), _SAMPLE)]
    smooth, graded = monotone_columns(values, goal, suspects + verdicts)
    labels = [at for at, name in enumerate(names) if name in history.levels and at not in graded]
    found, terms = derived_columns(values, goal, [at for at in columns if at not in smooth], labels, suspects)
    found |= dict.fromkeys({*smooth, *graded} - terms, ())
    found |= {copy.follower: found[copy.leader] for copy in copies if copy.leader in found}
    return {names[at]: tuple(names[other] for other in found[at]) for at in sorted(found)}


def _listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def _stretches(history: History, rows: NDArray) -> Iterator[str]:
    """Yield the row numbers as ranges, such as "4 to 9"."""
    for stretch in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        first, last = history.row_number(stretch[0]), history.row_number(stretch[-1])
        yield str(first) if first == last else f"{first} to {last}"


def _spoilt_caution(history: History, cells: NDArray) -> str:
    names, first = np.array(history.names)[cells.any(0)].tolist(), int(cells.any(1).argmax())
    return (
        f"In failed runs, {_listed(names)} read 0, or less than the other runs would predict (first: "
        f"{history.row_word} {history.row_number(first)}), as when a run breaks off. Those readings are left "
        "out, since forecasts are for a run that succeeds."
    )


def _repeats_caution(history: History, rows: NDArray) -> str:
    places = list(_stretches(history, rows))
    return (
        f"{len(rows)} rows repeat earlier ones exactly, more than chance or replication explains: "
        f"{history.row_word}s {_listed(places if len(places) <= 5 else [*places[:5], 'others'])}. They are "
        "taken for copies and not counted again. Delete them; or, if they are separate runs, add a "
        "column of labels that tells the repeats apart."
    )


def _derived_caution(target: str, name: str, others: Sequence[str]) -> str:
    return Message(
        f"{name} follows exactly from {_listed([target, *others])}, so it is taken to be worked out from "
        f"{target}, and never its cause.",
        "List it under `results` to confirm that. If it is a cause, make it a knob, or list its edge under "
        "`required` in [graph].",
    )


def _copies_caution(problem: Problem, group: Sequence[str]) -> str:
    knobs = [name for name in group if name in problem.knob_names]
    tied = f" Every answer keeps {_listed(knobs)} in step." if len(knobs) > 1 else ""
    return Message(
        f"{_listed(group)} move in step in every row, so they are taken for one quantity: {group[0]} stands "
        f"for it, and the log cannot tell which is a cause.{tied}",
        "List the spare ones under `ignore`; or, if they can differ, add a run in which they do.",
    )
