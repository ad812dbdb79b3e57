"""Other campaigns' logs, which enter the model as further labels of a context that says whose row it is.

Only the fit sees those rows. Everything that counts, cites or draws rows sees the campaign's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data, usual_range
from core.belief.surrogate import Diagnostics, SingleRuns, SurrogateView
from core.errors import InputError
from core.history import History, Related
from core.priors import DataPriors
from core.problem import Problem, Setting

CAMPAIGN = "\N{SECTION SIGN} campaign"  # the added column, whose label 0 is the campaign itself
_UNRECORDED = "\N{SECTION SIGN} unrecorded"  # the label of a knob that a related log lacks
# Two logs are in the same units unless their spreads differ by more than this factor, or their means by this
# many of the larger spread. A short log is allowed more, since its own are uncertain.
_SAME_UNITS = 3.0


class Joined(NamedTuple):
    """A problem and a history with the related rows after the campaign's own, and `CAMPAIGN` last."""

    problem: Problem
    history: History
    context: Setting


def join(
    problem: Problem, history: History, context: Setting, related: Sequence[Related], priors: DataPriors
) -> Joined:
    """Align the related logs with the campaign's by the names of their columns and labels."""
    levels = {name: list(labels) for name, labels in history.levels.items() if name in history.names}
    parts = [history, *(_in_columns(problem, history, context, levels, one) for one in related)]
    tables = [part.values.copy() for part in parts]
    errors = [part.cell_errors() for part in parts]
    for at, name in enumerate(history.names):
        if name not in (*levels, *problem.knob_names, *problem.context):
            _to_one_unit([table[:, at] for table in tables], [error[:, at] for error in errors], priors)
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])

    def joined(cells: Sequence[NDArray], last: NDArray) -> NDArray:
        return np.column_stack([np.vstack(cells), last])

    times = history.run_times()
    start = times.min() - 1e-6 * (np.ptp(times) or 1) if len(times) else 0.0
    levels[CAMPAIGN] = [str(at) for at in range(len(parts))]
    whole = replace(
        history,
        names=(*history.names, CAMPAIGN),
        values=joined(tables, owners),
        was_set=joined([part.was_set for part in parts], owners < 0),
        errors=joined(errors, 0 * owners),
        sides=joined([part.cell_sides() for part in parts], 0 * owners).astype(np.int8),
        levels=history.levels.update({name: tuple(labels) for name, labels in levels.items()}),
        times=np.r_[times, np.full(len(owners) - len(times), start)],
    )
    problem = replace(
        problem,
        context=(*problem.context, CAMPAIGN),
        required=(*problem.required, (CAMPAIGN, problem.target)),
    )
    return Joined(problem, whole, {**context, CAMPAIGN: "0"})


def _in_columns(
    problem: Problem, history: History, context: Setting, levels: dict[str, list[str]], related: Related
) -> History:
    """Put a related log in the campaign's columns, adding its new labels to `levels`.

    A knob or a context that it lacks was held at some value. That is taken to be the middle of the range, a
    label of its own, or the current context.
    """
    other = related.history.with_columns(history.names)
    values, was_set, usable = other.values.copy(), other.was_set.copy(), np.ones(len(other), bool)
    for at, name in enumerate(history.names):
        column, seen = values[:, at], ~np.isnan(values[:, at])
        knob = problem.knob(name) if name in problem.knob_names else None
        if seen.any() and (name in levels) != (name in other.levels):
            kinds = ("labels", "numbers") if name in levels else ("numbers", "labels")
            raise InputError(f"{name!r} holds {kinds[0]} in this campaign, but {kinds[1]} in {related.name}.")
        if seen.any() and name in levels:
            own = [other.levels[name][int(index)] for index in column[seen]]
            levels[name] = list(dict.fromkeys((*levels[name], *own)))
            column[seen] = list(map({label: at for at, label in enumerate(levels[name])}.get, own))
        if knob and problem.designed:
            if not seen.any() and name in levels:
                levels[name] = list(dict.fromkeys((*levels[name], _UNRECORDED)))
                column[:] = levels[name].index(_UNRECORDED)
            elif not seen.any():
                column[:] = (knob.low + knob.high) / 2
            usable &= ~np.isnan(column)
            was_set[:, at] = ~np.isnan(column)
        elif name in context and (not seen.any() or _names_the_log(problem, history, at, column[seen])):
            column[:] = history.encode(name, context[name])
        if knob and knob.scale == "log":
            usable &= ~(column <= 0)
    return replace(other, values=values, was_set=was_set).without_rows(~usable)


def _names_the_log(problem: Problem, history: History, at: int, labels: NDArray) -> bool:
    """Say whether a related log has just one label of a context, of which nothing else is known.

    That says no more than `CAMPAIGN` does. If both stayed, they would share the blame for any difference, and
    the log would seem more alike than it is.
    """
    name, described = history.names[at], {table.name for table in problem.descriptors}
    lone = name in history.levels and not np.ptp(labels)
    return lone and name not in described and labels[0] not in history.values[:, at]


def _to_one_unit(columns: Sequence[NDArray], errors: Sequence[NDArray], priors: DataPriors) -> None:
    """Rescale in place each log's column that is plainly in other units than the first one that has values.

    What difference of level and scale remains is for the model to learn.
    """
    measured = [
        (column, error) for column, error in zip(columns, errors, strict=True) if not np.isnan(column).all()
    ]
    if not measured:
        return
    for column, error in measured[1:]:
        pair = [each[~np.isnan(each)] for each in (measured[0][0], column)]
        first, own = _without_slips(pair[0], pair[1], priors), _without_slips(pair[1], pair[0], priors)
        if not (spread := own.std()):
            continue
        distinct = min(len(np.unique(first)), len(np.unique(own)))
        allowed = np.log(_SAME_UNITS) + 3 / np.sqrt(max(distinct - 1, 1))
        # Results that are all poor have little spread too, so a narrower log may lie within the other.
        inside = own.min() <= first.min() and first.max() <= own.max() and len(first) < len(own) / 4
        ratio = first.std(ddof=1) / spread if distinct > 1 and not inside else 1.0
        far = abs(first.mean() - own.mean()) > _SAME_UNITS * max(spread, first.std())
        # Where good results are rare, the first of them lie far from the other log's mean, but not its range.
        far &= first.min() < own.min() - spread or first.max() > own.max() + spread
        if far or abs(np.log(ratio)) > allowed:
            if distinct < 3:
                # Two results show little of a spread. A unit is usually a factor, which their size shows.
                factor = first.mean() / own.mean() if first.mean() * own.mean() > 0 else 1.0
                ratio = max(ratio, factor) if distinct == 2 else factor
            column[:], error[:] = first.mean() + ratio * (column - own.mean()), ratio * error


def _without_slips(values: NDArray, others: NDArray, priors: DataPriors) -> NDArray:
    """Drop the gross outliers, such as a -999, that lie beyond the other log's values too."""
    low, high = usual_range(values, priors.outlier_distance)
    return values[(values >= min(low, others.min())) & (values <= max(high, others.max()))]


def own_part(data: Data, history: History) -> Data:
    """Cut the joined data down to the rows, columns and labels of `history`. The units stay the same."""
    rows, cells = len(history), np.s_[: len(history), :-1]
    tables = {name: getattr(data, name)[cells] for name in ("z", "measured", "was_set", "errors", "sides")}
    return replace(
        data,
        **tables,
        names=history.names,
        weight=data.weight[:rows],
        centre=data.centre[:-1],
        scale=data.scale[:-1],
        levels=np.array([len(history.levels.get(name, ())) for name in history.names]),
        gross_outliers=tuple(cell for cell in data.gross_outliers if cell[0] < rows),
        observational=tuple(own[own < rows] for own in data.observational[:-1]),
        supports=data.supports[:-1],
        time=None if data.time is None else data.time[:rows],
    )


@dataclass(frozen=True, eq=False)
class OwnCampaign(SurrogateView):
    """A `Surrogate` that shows a `model` of the joined logs without the column `CAMPAIGN`."""

    rows: int  # how many are the campaign's own

    @property
    def edges(self) -> NDArray:
        return self.model.edges[:-1, :-1]

    @property
    def confounded(self) -> NDArray:
        return self.model.confounded[:-1, :-1]

    @property
    def ancestors(self) -> NDArray:
        return self.model.ancestors[:-1]

    @property
    def diagnostics(self) -> Diagnostics:
        found = self.model.diagnostics
        return found._replace(outliers=tuple(cell for cell in found.outliers if cell[0] < self.rows))

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        return self.model.runs(points, np.pad(given, ((0, 0), (0, 1))), observed)

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        return self.model.single_runs(points, np.pad(given, ((0, 0), (0, 1))), cuts, generator)
