"""What a campaign needs of a model, and what a model is built from."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.graph.knowledge import Knowledge
from core.priors import Effort
from core.problem import Knob, Problem
from core.space.encoding import Encoding

# MERGED The knobs as a belief sees them: between the search space's positions and standardised values.


class Knobs(NamedTuple):
    """In the order of the `Encoding`, whose points these methods take and give."""

    knobs: tuple[Knob, ...]
    columns: NDArray
    labelled: NDArray
    low: NDArray  # position 0, standardised
    span: NDArray  # the length of the range, standardised

    def standardise(self, points: NDArray, variables: int) -> tuple[NDArray, NDArray]:
        """What is set, and to which standardised values, both `[count, variables]`."""
        sets, z = np.zeros((len(points), variables), bool), np.zeros((len(points), variables))
        sets[:, self.columns] = is_set = ~np.isnan(points)
        z[:, self.columns] = np.where(is_set, self.low + points * self.span, 0)
        return sets, z

    def locate(self, z: NDArray) -> NDArray:
        """The positions of the knobs in standardised rows."""
        return (z[:, self.columns] - self.low) / self.span

    def as_set(self, data: Data, rows: NDArray) -> NDArray:
        """The points that `rows` were run at."""
        return np.where(data.was_set[rows][:, self.columns], self.locate(data.z[rows]), np.nan)


def knobs_of(encoding: Encoding, data: Data) -> Knobs:
    columns = np.array([data.names.index(knob.name) for knob in encoding.knobs])
    centre, scale = data.centre[columns], data.scale[columns]
    low, span = (encoding.origin - centre) / scale, encoding.span / scale
    return Knobs(encoding.knobs, columns, encoding.labelled, low, span)


# MERGED What a campaign needs of a model, and what a model is built from.


class Detail(NamedTuple):
    """How many graphs are drawn, and how many particles stand for the noise in each posterior sample."""

    graphs: int
    particles: int


class Inputs(NamedTuple):
    data: Data
    knobs: Knobs
    knowledge: Knowledge
    outputs: tuple[int, ...]  # the columns of `Problem.outputs`
    detail: Detail
    context: NDArray  # [variables] the standardised context that forecasts are for; NaN for other variables
    problem: Problem
    carrying_seed: int | None = None  # see `believe`


class Diagnostics(NamedTuple):
    """What a fit found in the rows that a person should hear of."""

    outliers: tuple[tuple[int, int], ...] = ()  # the rows and columns of cells that it discounted
    drift: float = 0.0  # the probability that the target changes with time, whatever is set
    cautions: tuple[str, ...] = ()
    serial: bool = False  # whether forecasts lean on the latest runs, as under drift or autocorrelation
    reversible: tuple[int, ...] = ()  # the columns that `cautions` name as a cause or else an effect


class Surrogate(Protocol):
    """A posterior over the outputs under any setting. Values are standardised, as in `Data`."""

    @property
    def edges(self) -> NDArray:
        """`[cause, effect]` probabilities."""

    @property
    def ancestors(self) -> NDArray:
        """`[variables]`: the probability of being an ancestor of an output."""

    @property
    def noise(self) -> float:
        """The standard deviation of one measurement of the target."""

    @property
    def baseline(self) -> NDArray:
        """`[draws]` of the target that a gain is measured from."""

    @property
    def effort(self) -> Effort:
        """How hard a search for the next experiment can afford to work, given the cost of `draws`."""

    @property
    def diagnostics(self) -> Diagnostics: ...

    def run_variance(self, points: NDArray) -> NDArray:
        """`[points]`: the variance of one measurement of the target about its expected value."""

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        """Posterior draws `[outputs, points, draws]` of each output's expected value.

        Without a generator each point's draws are a smooth function of that point alone, which suits a
        search. With one they are also correlated between the points as they should be.
        """

    def runs(self, points: NDArray, given: NDArray) -> tuple[NDArray, NDArray]:
        """`draws`, and every output's `run_variance` `[outputs, points]`, each point in a context of its own.

        `given` `[points, variables]` takes the place of `Inputs.context`, and is NaN where nothing is given.
        """


Fit = Callable[[Inputs, np.random.Generator], Surrogate]
