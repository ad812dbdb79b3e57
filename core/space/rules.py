"""The rules that involve several knobs: mixtures, constraints and exclusions.

They are judged on values `[count, knobs]` as a history holds them, with NaN where a knob is not set.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.problem.constraints import Constraint, parse_constraint
from core.space.axes import Axis
from core.space.encoding import Encoding

_ROUNDING = 1e-13  # the relative tolerance of a constraint, so that 0.1 + 0.2 <= 0.3
_TOTAL = 1e-6  # that of a mixture's total, since a table's thirds do not quite make a whole


class Blend(NamedTuple):
    """A `Mixture`, by the indices of its knobs in a point."""

    members: NDArray
    total: float


@dataclass(frozen=True, eq=False)
class Rules:
    """A problem's rules, by the indices of their knobs. A rule applies only if all its knobs are set."""

    names: tuple[str, ...]
    blends: tuple[Blend, ...]
    constraints: tuple[tuple[NDArray, Constraint], ...]  # each with the indices of its knobs
    exclusions: tuple[tuple[NDArray, NDArray], ...]  # indices, and the values that they may not all have

    def __bool__(self) -> bool:
        return bool(self.blends or self.constraints or self.exclusions)

    def excess(self, numbers: NDArray) -> NDArray:
        """Return each constraint's excess `[count, constraints]`: 0 or less if kept, NaN if undefined."""
        values, excess = dict(zip(self.names, numbers.T, strict=True)), []
        for members, constraint in self.constraints:
            less, more = constraint.sides(values)
            with np.errstate(all="ignore"):
                over = less - more - _ROUNDING * (np.abs(less) + np.abs(more))
            over = np.where(np.isfinite(over), over, np.nan)
            excess.append(np.where(np.isnan(numbers[:, members]).any(1), -1.0, over))
        return np.array(excess).reshape(len(excess), len(numbers)).T

    def kept(self, numbers: NDArray) -> NDArray:
        """Mark the rows that keep every rule."""
        kept: NDArray = np.ones(len(numbers), bool)
        kept &= (self.excess(numbers) <= 0).all(1)
        for members, total in self.blends:
            parts = numbers[:, members]
            kept &= ~(np.abs(parts.sum(1) - total) > _TOTAL * np.abs(parts).sum(1))
        for members, values in self.exclusions:
            kept &= ~(np.abs(numbers[:, members] - values) <= 1e-12 * np.abs(values)).all(1)
        return kept


def rules_of(encoding: Encoding) -> Rules:
    problem, names = encoding.problem, tuple(knob.name for knob in encoding.knobs)
    exclusions = []
    for combination in problem.exclude:
        places = encoding.places(combination)
        values = [encoding.history.encode(names[at], combination[names[at]]) for at in places]
        exclusions.append((places, np.array(values)))
    return Rules(
        names,
        tuple(Blend(encoding.places(mixture.knobs), mixture.total) for mixture in problem.mixtures),
        tuple((encoding.places(rule.knobs), rule) for rule in map(parse_constraint, problem.constraints)),
        tuple(exclusions),
    )


def project(parts: Sequence[Axis], total: float, values: NDArray, fixed: NDArray) -> NDArray:
    """Project `values` `[count, parts]` onto a mixture's total, and then onto the parts' axes.

    The parts that are not `fixed` move by a common shift, within their ranges. Steps that do not divide one
    another may leave the total missed.
    """
    low = np.where(fixed, values, [part.low for part in parts])
    high = np.where(fixed, values, [part.high for part in parts])
    # The sum is piecewise linear in the shift, with a knot wherever a part reaches an end.
    shifts = np.sort(np.hstack([low - values, high - values]))
    sums = np.clip(values[:, None] + shifts[..., None], low[:, None], high[:, None]).sum(2)
    rows, after = np.arange(len(values)), (sums < total).sum(1).clip(1, 2 * len(parts) - 1)
    rise = sums[rows, after] - sums[rows, after - 1]
    share = np.divide(total - sums[rows, after - 1], rise, out=np.zeros(len(rows)), where=rise > 0)
    shift = shifts[rows, after - 1] + share * (shifts[rows, after] - shifts[rows, after - 1])
    values = np.clip(values + shift[:, None], low, high)
    # Round the coarsest part first. Each absorbs the rounding so far, and leaves the rest a feasible sum.
    for at in sorted(np.flatnonzero(~fixed).tolist(), key=lambda at: -parts[at].gap):
        least, most = (total - ends.sum(1) + ends[:, at] for ends in (high, low))
        values[:, at] = parts[at].nearest(values[:, at] + (total - values.sum(1)), least, most)
        low[:, at] = high[:, at] = values[:, at]
    return values


def random_blends(parts: Sequence[Axis], total: float, count: int, generator: np.random.Generator) -> NDArray:
    """Draw `[count, parts]` uniformly from the mixtures that keep the parts' lower bounds."""
    low = np.array([part.low for part in parts])
    return low + generator.dirichlet(np.ones(len(parts)), count) * (total - low.sum())
