"""The table that the models are fitted to: a history standardised, cleared of gross outliers and imputed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.arrays import subsample
from core.belief.support import Support, support_of, without_doubtful_floor
from core.errors import InputError
from core.history import History
from core.priors import PRIORS, Priors
from core.problem import Knob, Problem
from core.space.encoding import on_scale

_IMPUTATION_ROWS = 20_000  # the most rows that the imputation model is fitted to
_FEWEST_ROWS = 10  # a shorter column is not searched for outliers
ENOUGH_ROWS = 8  # the fewest rows from which a variable's distribution, or a run order, is taken
_ROWS_FOR_CONSTANT = 4  # the fewest equal values that make a variable constant
_ERRORS_APART = 4  # a value within this many of its standard errors of the others is no gross outlier
_FURTHEST = 1e12  # in ranges or standard deviations; beyond it float64 cannot tell settings apart


class Described(NamedTuple):
    """What its descriptors say of a categorical variable's labels; see `core.belief.descriptors`."""

    similarity: NDArray  # [labels, labels] their correlations
    telling: tuple[int, ...] = ()  # the columns of its table that clearly go with the target, the best first


@dataclass(frozen=True, eq=False)
class Data:
    """A history as arrays in float64. A numeric value x is stored as z = (x - centre) / scale."""

    names: tuple[str, ...]
    z: NDArray  # [rows, variables] standardised numbers (logarithms, for a log-scale knob), or label indices
    measured: NDArray  # [rows, variables] false where `z` was filled in
    was_set: NDArray  # [rows, variables]
    errors: NDArray  # [rows, variables] the stated standard error of `z`, or 0
    sides: NDArray  # [rows, variables] int8: -1 if the true value is at or below `z`, +1 if at or above, or 0
    weight: NDArray  # [rows] the power on each row's likelihood; see `DataPriors.effective_rows`
    centre: NDArray  # [variables]
    scale: NDArray  # [variables]
    levels: NDArray  # [variables] the number of labels of a categorical variable; 0 for a numeric one
    gross_outliers: tuple[tuple[int, int], ...]  # (row, column) of each, which was blanked or winsorised
    observational: tuple[NDArray, ...]  # the rows that estimate the unperturbed distribution of each variable
    supports: tuple[Support, ...]  # for each variable
    time: NDArray | None  # [rows] from 0 at the first run to 1 at the latest; None if their order is unknown
    priors: Priors
    described: Mapping[int, Described] = field(default_factory=pmap, kw_only=True)  # by column

    def usable(self, variable: int) -> NDArray:
        """Return the rows that are informative about a variable's causes: it was measured there, not set."""
        return (self.measured[:, variable] & ~self.was_set[:, variable]).nonzero()[0]

    def constant(self, variable: int) -> bool:
        """Say whether the variable was measured several times, always with the same result. <5 is not 5."""
        seen, sides = (cells[self.measured[:, variable], variable] for cells in (self.z, self.sides))
        return len(seen) >= _ROWS_FOR_CONSTANT and not (np.ptp(seen) or np.ptp(sides))

    def limits(self, variable: int) -> tuple[float, float]:
        """Return the standardised lower and upper ends of a variable's support."""
        _, low, high = self.supports[variable]
        centre, scale = float(self.centre[variable]), float(self.scale[variable])
        return (low - centre) / scale, (high - centre) / scale

    def thin(self, rows: NDArray, most: int) -> tuple[NDArray, NDArray]:
        """Subsample to at most `most` observations and `most` experiments, and return the rows and weights.

        The weights are scaled up so that the subsample carries as much evidence as all of `rows`.
        """
        if len(rows) <= most:
            return rows, self.weight[rows]
        experimental = self.was_set[rows].any(1)
        groups = [group for group in (rows[experimental], rows[~experimental]) if len(group)]
        kept = [subsample(group, most) for group in groups]
        weights = [self.weight[few] * len(group) / len(few) for few, group in zip(kept, groups, strict=True)]
        return np.concatenate(kept), np.concatenate(weights)


def prepare(
    problem: Problem, history: History, generator: np.random.Generator, priors: Priors = PRIORS
) -> Data:
    """Check the history against the problem, treat its gross outliers, standardise it and fill its gaps."""
    names = history.names
    _check_columns(problem, history)
    z, was_set = np.array(history.values, order="F"), history.was_set
    levels = np.array([len(history.levels.get(name, ())) for name in names])
    knobs = [problem.knob(name) if name in problem.knob_names else None for name in names]
    for at, knob in enumerate(knobs):
        z[:, at] = on_scale(knob, z[:, at]) if knob else z[:, at]
    outliers = _treat_outliers(problem, history, z, priors)
    measured, experimental = ~np.isnan(z), was_set.any(1)
    errors, sides = history.cell_errors() * measured, history.cell_sides() * measured

    centre, scale, observational, supports = np.zeros(len(names)), np.ones(len(names)), [], []
    observed = np.flatnonzero(~experimental)
    for at, (name, knob) in enumerate(zip(names, knobs, strict=True)):
        seen = measured[:, at]
        rows = observed if seen.all() else observed[seen[observed]]
        for wider in (seen & ~was_set[:, at], seen):
            rows = rows if len(rows) >= ENOUGH_ROWS else np.flatnonzero(wider)
        observational.append(rows)
        supports.append(
            Support() if levels[at] or knob else _support(problem, name, z[seen, at], sides[seen, at])
        )
        if not levels[at]:
            centre[at], scale[at] = _units(z[rows, at], z[seen, at], knob)
            z[:, at] = (z[:, at] - centre[at]) / scale[at]
    _check_limits(problem, names, centre, scale)

    time = _time(problem, history)
    _impute(z, measured, levels, priors.data.imputation_sweeps, generator)
    counts = np.bincount(experimental, minlength=2)
    return Data(
        names=names,
        z=z,
        measured=measured,
        was_set=was_set,
        errors=errors / scale,
        sides=sides,
        weight=np.minimum(1, priors.data.effective_rows / np.maximum(counts, 1))[1 * experimental],
        centre=centre,
        scale=scale,
        levels=levels,
        gross_outliers=tuple(outliers),
        observational=tuple(observational),
        supports=tuple(supports),
        time=time,
        priors=priors,
    )


def _support(problem: Problem, name: str, values: NDArray, sides: NDArray) -> Support:
    """Infer the support of a measured variable.

    Limits of detection are round numbers, but a variable that has them is continuous. Values below detection
    show a floor of 0 as values that rest on it do.
    """
    stated = next((bound for bound in problem.bounds if bound.name == name), None)
    support = support_of(values, stated)
    if sides.any() and support.discrete:
        support = Support("bounded", stated.low, stated.high) if stated else Support("positive", 0.0)
    return without_doubtful_floor(support, np.where(sides < 0, 0, values), name, problem)


def _check_columns(problem: Problem, history: History) -> None:
    """Raise if the problem names a column that is missing, of the wrong type or far outside its range."""
    known = problem.graph_names
    numeric = (*problem.outputs, *(bound.name for bound in problem.bounds))
    for name in (*numeric, *problem.knob_names, *known, *problem.context, *problem.results):
        if name not in history.names:
            raise InputError(f"The problem names {name!r}, but the variables are {', '.join(history.names)}.")
    for name in (*numeric, *(knob.name for knob in problem.knobs if not knob.categorical)):
        if name in history.levels:
            raise InputError(
                f"{name!r} must hold numbers, but holds labels such as {history.levels[name][0]!r}."
            )
    for knob in problem.knobs:
        column = history.values[:, history.names.index(knob.name)]
        furthest = float(np.fmax.reduce(np.abs(column - knob.low), initial=0))
        if not knob.choices and furthest > _FURTHEST * (knob.high - knob.low):
            raise InputError(
                f"Knob {knob.name!r}: the range [{knob.low:g}, {knob.high:g}] is vanishingly narrow beside "
                f"the log's values, which lie up to {furthest:g} from it. Check the range and its units."
            )


def _check_limits(problem: Problem, names: tuple[str, ...], centre: NDArray, scale: NDArray) -> None:
    """Raise if a limit lies so far from its variable's values that float64 cannot compare them."""
    for limit in problem.limits:
        usual, sd = (float(values[names.index(limit.name)]) for values in (centre, scale))
        for end, excess in ((limit.low, limit.low - usual), (limit.high, usual - limit.high)):
            if excess > _FURTHEST * sd:
                raise InputError(
                    f"The limit {end:g} on {limit.name!r} is out of all reach of its values, which lie near "
                    f"{usual:g}. Check the limit and its units."
                )


def _treat_outliers(
    problem: Problem, history: History, values: NDArray, priors: Priors
) -> list[tuple[int, int]]:
    """Blank or winsorise the gross outliers of `values` in place, and return their rows and columns.

    An experiment may truly give an extreme target, so such a value is only winsorised and left for the model
    to judge. In a log that also has observations, it must lie further out to count as an outlier. A censored
    value is never one, and nor is a value whose stated error reaches to the others. A context whose values
    are all far out has a level of its own.
    """
    was_set, errors, exact, found = history.was_set, history.cell_errors(), history.cell_sides() == 0, []
    bounds = {bound.name: bound for bound in problem.bounds}
    ordinary = ~was_set[:, [name not in problem.always_set for name in history.names]].any(1)
    for at, name in enumerate(history.names):
        column: NDArray = values[:, at]
        seen = ~np.isnan(column)
        if name in history.levels:
            continue
        if name in problem.always_set:  # A mistyped setting makes every measurement in its row unusable.
            low, high = usual_range(column, priors.data.outlier_distance)
            least, most = on_scale(knob := problem.knob(name), np.array([knob.low, knob.high]))
            far: NDArray = (column < min(low, least)) | (column > max(high, most))
            values[np.expand_dims(far, 1) & ~was_set] = np.nan
            column[far] = column[far].clip(least, most)
        else:
            free, is_target = seen & ~was_set[:, at], name == problem.target
            low, high = usual_range(column[free & ordinary], priors.data.outlier_distance)
            far = free & ordinary & ((column < low) | (column > high))
            if is_target and not ordinary.all():
                low, high = usual_range(column[free & ~far], priors.data.outlier_experiment_distance)
                far |= free & ((column < low) | (column > high))
            if (bound := bounds.get(name)) and np.isfinite(bound.high - bound.low):
                far &= (column < bound.low) | (column > bound.high)
            far &= exact[:, at]
            for labels in (values[:, history.names.index(c)] for c in problem.context if c in history.levels):
                far &= np.isin(labels, labels[free & ~far]) | np.isnan(labels)
            if far.any():
                nearest = column.clip(column[free & ~far].min(), column[free & ~far].max())
                far &= np.abs(column - nearest) >= _ERRORS_APART * errors[:, at]
                least, most = column[free & ~far].min(), column[free & ~far].max()
                pulled = column[far].clip(least - (most - least) / 4, most + (most - least) / 4)
                column[far] = np.where(was_set[far].any(1) & is_target, pulled, np.nan)
        found += [(row, at) for row in np.flatnonzero(far).tolist()]
    return found


def usual_range(values: NDArray, distance: float) -> tuple[float, float]:
    """Return the interval outside which a value is a gross outlier, such as a typing error or a -999.

    Up to a tenth of the values at either end are outliers if they are separated from the rest by a gap of
    `distance` times the span of the rest. Where the rest already have a long tail on that side, the gap must
    be wider still.
    """
    if len(values) < _FEWEST_ROWS:
        return -np.inf, np.inf
    ordered = np.sort(values / (size := np.abs(values).max() or 1.0))
    return -_upper_end(-ordered[::-1], distance) * size, _upper_end(ordered, distance) * size


def _upper_end(ordered: NDArray, distance: float) -> float:
    """Return the threshold above which the sorted values are outliers, or infinity if none is."""
    most = len(ordered) // 10
    heights = ordered[-most - 1 :] - ordered[most]
    middle = ordered[len(ordered) // 2] - ordered[most]
    if middle <= 0:  # The column is mostly one value, as with a rare event or a count.
        return np.inf
    tail = np.minimum(heights[:-1] / middle, 1e6) ** 1.5
    (gaps,) = np.nonzero(heights[1:] > heights[:-1] * np.maximum(1 + distance, tail))
    # Halfway across the gap, so that rounding cannot move a value to the other side.
    return ordered[-most - 1 :][gaps[0] : gaps[0] + 2].mean() if len(gaps) else np.inf


def _units(observational: NDArray, everything: NDArray, knob: Knob | None) -> tuple[float, float]:
    """Return the centre and scale that standardise a variable.

    They are its observational mean and standard deviation. The scale is widened if the experiments or the
    knob's range go far beyond the observations.
    """
    low, high = on_scale(knob, np.array([knob.low, knob.high])) if knob else (0.0, 0.0)
    span = high - low
    if not len(observational):
        return low + span / 2, span / 4 or 1.0
    # Dividing by the size first keeps the squares from overflowing, and a power of 2 changes no digit.
    largest = float(np.abs(everything).max()) or 1.0
    size = math.ldexp(0.5, math.frexp(largest)[1])
    (centre, usual), (_, overall) = _moments(observational / size), _moments(everything / size)
    spread = max(usual, overall / 3)
    spread = size * spread if spread > 1e-14 else 0.0
    return size * centre, max(spread, span / 20) or largest


def _moments(values: NDArray) -> tuple[float, float]:
    """Return the mean and the standard deviation."""
    mean = float(values.sum()) / len(values)
    deviations = values - mean
    return mean, math.sqrt(deviations @ deviations / len(values))


def _time(problem: Problem, history: History) -> NDArray | None:
    """Return the times of the runs, scaled to [0, 1], or None if their order is unknown.

    A log that has been sorted by its target has lost the order of its runs.
    """
    times, target = history.run_times(), history.values[:, history.names.index(problem.target)]
    if len(times) < ENOUGH_ROWS or np.ptp(times) == 0:
        return None
    steps = np.diff(target[~np.isnan(target)])
    if problem.order is None and ((steps >= 0).all() or (steps <= 0).all()):
        return None
    return (times - times.min()) / np.ptp(times)


def _impute(
    z: NDArray, measured: NDArray, levels: NDArray, sweeps: int, generator: np.random.Generator
) -> None:
    """Fill each gap of `z` in place with a draw given the rest of its row, under a multivariate Gaussian.

    This is stochastic EM (Celeux and Diebolt 1985). With precision P,

        z_j | z_rest ~ N(z_j - P_j . (z - mean) / P_jj, 1 / P_jj).

    Draws, unlike conditional means, keep the variances and so invent no dependence. A missing label is drawn
    from the observed frequencies.
    """
    gappy = np.flatnonzero(~measured.all(0))
    for at in gappy:
        gaps, seen = ~measured[:, at], z[measured[:, at], at]
        z[gaps, at] = generator.choice(seen, gaps.sum()) if len(seen) else 0
    numeric = levels == 0
    if not numeric[gappy].any():
        return
    # A knob with a wide range varies little in `z`, and the prior below would swamp it.
    spreads = z.std(0)
    spreads = np.where(numeric & (spreads > 1e-12), np.minimum(spreads, 1), 1)
    z /= spreads
    for _ in range(sweeps):
        sample = z[subsample(np.arange(len(z)), _IMPUTATION_ROWS)][:, numeric]
        mean = np.zeros(len(levels))
        mean[numeric] = sample.mean(0)
        sample -= mean[numeric]
        prior = 1 + numeric.sum() / 10
        precision = np.zeros((len(levels), len(levels)))
        precision[np.ix_(numeric, numeric)] = np.linalg.inv(
            (sample.T @ sample + prior * np.eye(numeric.sum())) / (len(sample) + prior)
        )
        for at in gappy[numeric[gappy]]:
            gaps = ~measured[:, at]
            pull = ((z @ precision[at])[gaps] - mean @ precision[at]) / precision[at, at]
            z[gaps, at] += generator.normal(size=len(pull)) / np.sqrt(precision[at, at]) - pull
    z *= spreads
