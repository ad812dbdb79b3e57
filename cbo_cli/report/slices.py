"""The forecasts over a grid of settings, and where they should not be believed or acted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cbo_cli.report.sweeps import CURVE_POINTS, MAP_POINTS, Grid, Ruler, grid_of, ruler_of
from cbo_cli.study import Study
from core.belief.data import usual_range
from core.campaign.advice import Option
from core.history import History
from core.problem import Setting
from core.space.search_space import Space, build_space
from core.window.records import Window

# A forecast is drawn in full only within these bounds.
_REACH = 0.3  # from the nearest row, as a share of the knobs' ranges
_OVERHANG = 0.05  # beyond a knob's lowest and highest rows, likewise
_WIDEST = 0.5  # its interval, as a share of the spread of the measurements

MOST_LABELS = 14

_FEWEST_CELLS = 3  # allowed ones, for a map to be worth drawing
_OFF_THE_SCALE = 5.0  # A value this many spans of the other values beyond them is not plotted.


class Slice(NamedTuple):
    """The forecasts of one output over a grid of one or two knobs.

    Each array has an axis for each ruler. The last four are above 0 where their condition holds, and vary
    smoothly so that a contour can trace its boundary.
    """

    output: str
    through: str  # what a legend calls the setting that the slice goes through
    rulers: tuple[Ruler, ...]
    options: Sequence[Option]
    mean: NDArray
    low: NDArray  # the ends of its interval
    high: NDArray
    success: NDArray
    barred: NDArray  # not allowed
    unsupported: NDArray  # far from every row, or too uncertain
    untried: NDArray  # far from every run, whether it worked or failed
    breach: NDArray  # expected to break a limit


@dataclass(frozen=True)
class Slicer:
    """Cuts the forecasts of `study` along one or two knobs, through the setting `best`.

    With a `window`, that is its set point, and no knob that it sets is left alone.
    """

    study: Study
    best: Setting
    window: Window | None = None

    @property
    def holds_all(self) -> bool:
        return self.window is not None

    @property
    def through(self) -> str:
        """What a legend calls the setting `best`."""
        if self.window is None:
            return "adopt"
        return "set point" if self.window.ranges else "nearest setting"

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """The range that each output should keep to, which with a window includes the target's."""
        problem = self.study.problem
        stated = {limit.name: (limit.low, limit.high) for limit in problem.limits}
        return stated if self.window is None else self.window.specification.ranges(problem)

    @cached_property
    def space(self) -> Space:
        return build_space(self.study.modelled_problem, self.study.history)

    @cached_property
    def plotted(self) -> History:
        """The log without those values of the outputs that would squash all the others flat."""
        history, values = self.study.history, self.study.history.values.copy()
        for name in self.study.problem.outputs:
            column = values[:, history.names.index(name)]
            low, high = usual_range(column[~np.isnan(column)], _OFF_THE_SCALE)
            column[(column < low) | (column > high)] = np.nan
        return replace(history, values=values, was_set=history.was_set & ~np.isnan(values))

    @property
    def omitted(self) -> str:
        """A sentence on what `plotted` leaves out, if anything."""
        count = int(np.isnan(self.plotted.values).sum() - np.isnan(self.study.history.values).sum())
        return f"Too far off the scale to draw: {count} value{'s' * (count > 1)}." if count else ""

    @cached_property
    def measured(self) -> NDArray:
        """The knobs' values `[rows, knobs]` in the rows that have a target."""
        return self._measured(self.study.problem.target)[0]

    def curve(self, name: str, output: str | None = None) -> Slice:
        """Return the slice along one knob, of the target unless another `output` is named."""
        if name not in self._curves:
            grid = grid_of(self.space, self.best, [ruler_of(self.space, name, CURVE_POINTS)], self.holds_all)
            self._curves[name] = grid, self._forecast(grid)
        return self._slice(*self._curves[name], output or self.study.problem.target)

    def surface(self, first: str, second: str, ordered: bool = False) -> Slice | None:
        """Return the slice over two knobs, or None if they cannot be varied independently.

        Unless they are `ordered`, labels run down the side, where there is room for them.
        """
        places = self.space.encoding.places([first, second])
        joined = [set(members) for members, _ in self.space.rules.blends if len(members) == 2]
        drivers = {coupling.driven: coupling.driver for coupling in self.space.couplings}
        if set(places) in joined or len({drivers.get(at, at) for at in places}) < 2:
            return None
        rulers = [self._shortened(ruler_of(self.space, name, MAP_POINTS)) for name in (first, second)]
        if not ordered:
            rulers.sort(key=lambda ruler: ruler.knob.categorical * sum(map(len, ruler.labels)))
        if min(len(ruler.values) for ruler in rulers) < 2:
            return None
        grid = grid_of(self.space, self.best, rulers, self.holds_all)
        if (grid.barred <= 0).sum() < _FEWEST_CELLS:
            return None
        return self._slice(grid, self._forecast(grid), self.study.problem.target)

    @cached_property
    def _curves(self) -> dict[str, tuple[Grid, Sequence[Option]]]:
        return {}

    def _measured(self, output: str) -> tuple[NDArray, float]:
        """Return the knobs' values in the rows that measured `output`, and the range of its central 95%."""
        history = self.plotted
        values = history.values[:, history.names.index(output)]
        rows, columns = ~np.isnan(values), [history.names.index(knob.name) for knob in self.space.knobs]
        known = values[rows]
        spread = float(np.ptp(np.quantile(known, [0.025, 0.975])) or np.ptp(known)) if len(known) else 0.0
        return history.values[:, columns][rows], spread

    def _shortened(self, ruler: Ruler) -> Ruler:
        """Keep, of too many labels, the one to adopt and the most promising others."""
        if len(ruler.labels) <= MOST_LABELS:
            return ruler
        curve = self.curve(ruler.knob.name)
        merit = np.where(curve.barred > 0, -np.inf, self.study.problem.goals[0].merit(curve.mean))
        merit[np.array(ruler.labels) == self.best.get(ruler.knob.name, "")] = np.inf
        kept = np.argsort(-merit, kind="stable")[:MOST_LABELS]
        return ruler._replace(values=ruler.values[kept], labels=tuple(ruler.labels[at] for at in kept))

    def _forecast(self, grid: Grid) -> Sequence[Option]:
        """Forecast the whole grid, even where it is not allowed, so that contours reach a boundary."""
        return self.study.predict(map(self.space.encoding.written, grid.numbers))

    def _slice(self, grid: Grid, options: Sequence[Option], output: str) -> Slice:
        estimates = [option.outcomes.get(output, option.target) for option in options]
        mean, low, high = np.array([(each.mean, *each.interval) for each in estimates]).T
        measured, spread = self._measured(output)
        vague = (high - low) / (_WIDEST * spread) - 1 if spread else np.ones(len(options))
        breach = np.full(len(options), -1.0)
        for limit in self.study.problem.limits:
            means = np.array([option.outcomes[limit.name].mean for option in options])
            if not np.isnan(means).any():
                excess = np.maximum(limit.low - means, means - limit.high)
                breach = np.maximum(breach, excess / (np.abs(excess).max() or 1))
        fields = (
            mean,
            low,
            high,
            [option.success for option in options],
            grid.barred,
            np.maximum(self._remoteness(grid, measured), vague).clip(max=1),
            self._remoteness(
                grid, np.vstack([self.measured, self.space.encoding.encoded(self.study.history.failed)])
            ),
            breach,
        )
        shape = [len(ruler.values) for ruler in grid.rulers]
        return Slice(
            output, self.through, grid.rulers, options, *(np.reshape(field, shape) for field in fields)
        )

    def _remoteness(self, grid: Grid, rows: NDArray) -> NDArray:
        """Return a score that is above 0 where no row is within reach in the varied knobs.

        A row with another label is never within reach.
        """
        columns = np.array([ruler.column for ruler in grid.rulers])
        rows = rows[:, columns]
        rows = rows[(~np.isnan(rows) & ((rows > 0) | ~self.space.encoding.logged[columns])).all(1)]
        if not len(rows):
            return np.ones(len(grid.numbers))
        seen, points = (self.space.encoding.positions(x, columns) for x in (rows, grid.numbers[:, columns]))
        beyond = np.maximum(seen.min(0) - points, points - seen.max(0)).max(1)
        return np.minimum(np.maximum(KDTree(seen).query(points)[0] - _REACH, beyond - _OVERHANG) / _REACH, 1)
