"""The interface between a campaign and its model: what a surrogate is fitted to, and what it must answer."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.graph.knowledge import Knowledge
from core.priors import Effort
from core.problem import Knob, Problem
from core.space.encoding import Encoding


class Knobs(NamedTuple):
    """Converts between points of the search space and the standardised rows of `Data`.

    A point has a position for each knob, in the order of the `Encoding`, and NaN for a knob that is not set.
    """

    knobs: tuple[Knob, ...]
    columns: NDArray  # each knob's column in `Data`
    labelled: NDArray  # true for a categorical knob
    low: NDArray  # the standardised value at position 0 of each knob's range
    span: NDArray  # the length of the range, standardised

    def standardise(self, points: NDArray, variables: int) -> tuple[NDArray, NDArray]:
        """Return what each point sets, and the standardised values, both `[count, variables]`."""
        sets, z = np.zeros((len(points), variables), bool), np.zeros((len(points), variables))
        sets[:, self.columns] = is_set = ~np.isnan(points)
        z[:, self.columns] = np.where(is_set, self.low + points * self.span, 0)
        return sets, z

    def locate(self, z: NDArray) -> NDArray:
        """Return the position of every knob in each standardised row."""
        return (z[:, self.columns] - self.low) / self.span

    def as_set(self, data: Data, rows: NDArray) -> NDArray:
        """Return the points at which `rows` were run, with NaN for the knobs that were not set."""
        return np.where(data.was_set[rows][:, self.columns], self.locate(data.z[rows]), np.nan)


def knobs_of(encoding: Encoding, data: Data) -> Knobs:
    columns = np.array([data.names.index(knob.name) for knob in encoding.knobs])
    centre, scale = data.centre[columns], data.scale[columns]
    low, span = (encoding.origin - centre) / scale, encoding.span / scale
    return Knobs(encoding.knobs, columns, encoding.labelled, low, span)


class Detail(NamedTuple):
    """The Monte Carlo effort: how many graphs are drawn, and how many noise particles each sample has."""

    graphs: int
    particles: int
    every_link: bool  # whether experiments are also read for the links that no forecast depends on


class Inputs(NamedTuple):
    """Everything that a surrogate is fitted to."""

    data: Data
    knobs: Knobs
    knowledge: Knowledge
    outputs: tuple[int, ...]  # the columns of `Problem.outputs`
    detail: Detail
    context: NDArray  # [variables] the standardised context that forecasts are for; NaN for other variables
    problem: Problem
    own_rows: int | None = None  # If there are related campaigns, their rows follow this many.

    def own(self, rows: NDArray) -> NDArray:
        """Return those of the `rows` that are the campaign's own."""
        return rows if self.own_rows is None else rows[rows < self.own_rows]


class Diagnostics(NamedTuple):
    """What a fit found in the rows that the user should be told."""

    outliers: tuple[tuple[int, int], ...] = ()  # (row, column) of each value that the fit discounted
    drift: float = 0.0  # the probability that the target changes with time, whatever is set
    cautions: tuple[str, ...] = ()
    serial: bool = False  # whether forecasts depend on the latest runs, as under drift or autocorrelation
    reversible: tuple[int, ...] = ()  # columns that, as `cautions` says, may be either a cause or an effect


class SingleRuns(NamedTuple):
    """Posterior draws of the distribution of one run's outputs."""

    means: NDArray  # [outputs, points, draws]
    variances: NDArray  # [outputs, points, draws]
    # [cuts, outputs, points, draws] each cut's normal score: the probit of the chance of a value below it
    scores: NDArray


class Surrogate(Protocol):
    """A posterior over the outputs under any setting. Values are standardised, as in `Data`."""

    @property
    def edges(self) -> NDArray:
        """The probability of each edge, `[cause, effect]`."""

    @property
    def confounded(self) -> NDArray:
        """The probability that two variables share a hidden cause, `[variables, variables]`."""

    @property
    def ancestors(self) -> NDArray:
        """Each variable's probability of being an ancestor of an output."""

    @property
    def noise(self) -> float:
        """The standard deviation of one measurement of the target."""

    @property
    def baseline(self) -> NDArray:
        """Posterior draws of the value of the target from which a gain is measured."""

    @property
    def effort(self) -> Effort:
        """How thorough a search for the next experiment can be, given the cost of calling `draws`."""

    @property
    def diagnostics(self) -> Diagnostics: ...

    def run_variance(self, points: NDArray) -> NDArray:
        """Return the variance `[points]` of one measurement of the target about its expected value."""

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        """Return posterior draws `[outputs, points, draws]` of each output's expected value.

        Without a generator, each point's draws are a smooth deterministic function of that point alone, which
        suits an optimiser. With one, they are sure to be joint draws, correlated between the points.
        """

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        """Return `draws` and every output's run variance `[outputs, points]`, with a context for each point.

        `given` `[points, variables]` takes the place of `Inputs.context`, and is NaN where nothing is given.
        At the points that are marked as `observed`, the values were seen and not set.
        """

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        """Return the distribution of one run at each point in each draw, and where `cuts` lie in it.

        `cuts` `[cuts, outputs]` are finite values, and their scores ignore an output's bounds. `given` is as
        in `runs`, and the `generator` as in `draws`.
        """


@dataclass(frozen=True, eq=False)
class SurrogateView:
    """Answers as its `model` does. A subclass adds `runs` and `single_runs`, and so is a `Surrogate`."""

    model: Surrogate

    @property
    def edges(self) -> NDArray:
        return self.model.edges

    @property
    def confounded(self) -> NDArray:
        return self.model.confounded

    @property
    def ancestors(self) -> NDArray:
        return self.model.ancestors

    @property
    def noise(self) -> float:
        return self.model.noise

    @property
    def baseline(self) -> NDArray:
        return self.model.baseline

    @property
    def effort(self) -> Effort:
        return self.model.effort

    @property
    def diagnostics(self) -> Diagnostics:
        return self.model.diagnostics

    def run_variance(self, points: NDArray) -> NDArray:
        return self.model.run_variance(points)

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        return self.model.draws(points, generator)
