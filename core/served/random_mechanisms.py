"""Random mechanisms on standard scores, and a causal model that is grown from them one variable at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

Curve = Callable[[NDArray], NDArray]
Signal = Callable[[Sequence[NDArray]], NDArray]  # of all the earlier variables
Noise = Callable[[Generator, int], NDArray]

_PILOT_ROWS = 512


def identity(z: NDArray) -> NDArray:
    return z


class Mechanism(NamedTuple):
    """variable = link(signal + noise)"""

    parents: tuple[int, ...]
    signal: Signal
    noise: Noise
    link: Curve = identity


def propagate(mechanisms: Sequence[Mechanism], values: NDArray, generator: Generator, count: int) -> NDArray:
    """Rows `[settings, count, variables]` under `values`, which are NaN where a variable is not set."""
    columns: list[NDArray] = []
    for mechanism, held in zip(mechanisms, values.T[..., None], strict=True):
        natural = mechanism.link(mechanism.signal(columns) + mechanism.noise(generator, count))
        columns.append(np.where(np.isnan(held), natural, held))
    return np.stack(columns, -1)


def random_curve(rng: Generator) -> Curve:
    """Straight, saturating, with a threshold, with a peak, or a draw of a smooth process."""
    centre, width, side = rng.normal(0, 0.7), rng.uniform(0.7, 2.2), rng.choice((-1, 1))
    waves = list(zip(rng.normal(0, 1 / width, 3), rng.uniform(0, 2 * np.pi, 3), strict=True))
    curves: tuple[Curve, ...] = (
        identity,
        identity,
        lambda z: np.arctan(2 * (z - centre) / width),
        lambda z: np.hypot(z - centre, 0.5) + side * z,
        lambda z: 1 / (1 + ((z - centre) / width) ** 2),
        lambda z: np.hypot(z - centre, width),
        lambda z: sum((np.cos(frequency * z + phase) for frequency, phase in waves), 0 * z),
    )
    return curves[rng.integers(len(curves))]


def label_effects(rng: Generator, levels: int) -> Curve:
    """Heavy-tailed, or else mostly alike with a few that stand out."""
    effects = rng.standard_t(5, levels) if rng.random() < 0.6 else rng.exponential(size=levels)
    return lambda labels: effects[labels.astype(int)]


@dataclass(eq=False)
class Growth:
    """A pilot sample grows with the model, so that every term can be given a known size."""

    rng: Generator
    mechanisms: list[Mechanism] = field(default_factory=list)
    pilot: list[NDArray] = field(default_factory=list)
    levels: dict[int, int] = field(default_factory=dict)

    def add_label(self, levels: int) -> None:
        self.levels[len(self.pilot)] = levels
        self._add(Mechanism((), lambda _: np.zeros(1), lambda g, n: g.integers(levels, size=n)))

    def add_uniform(self) -> None:
        self._add(Mechanism((), lambda _: np.zeros(1), lambda g, n: g.uniform(-(3**0.5), 3**0.5, n)))

    def add(self, parents: Sequence[int], signal: Signal, noise: float, link: Curve = identity) -> None:
        """`noise` is the share of the standard deviation that the `signal` leaves."""
        sd, freedom = noise if parents else 1.0, self.rng.choice((4, 100, 100, 100))
        scaled = self._sized(signal, np.sqrt(1 - sd**2))
        sd *= np.sqrt(1 - 2 / freedom)
        self._add(Mechanism(tuple(parents), scaled, lambda g, n: sd * g.standard_t(freedom, n), link))

    def effects(self, parents: Sequence[int], pairs: int = 0, roughness: float = 0.0) -> Signal:
        """An effect of each parent, some products of two, and a part that no smooth model explains."""
        rng = self.rng
        terms = [self._sized(self._effect(at), rng.lognormal(0, 0.5) * rng.choice((-1, 1))) for at in parents]
        for _ in range(pairs * (len(parents) > 1)):
            pair = [self._sized(self._effect(at), 1) for at in rng.choice(parents, 2, replace=False)]
            terms.append(self._sized(_product(*pair), rng.normal(0, 0.9)))
        smooth = self._sized(_total(terms), 1)
        weights = list(zip(parents, rng.normal(0, 50, len(parents)), strict=True))
        rough = self._sized(lambda columns: np.sin(sum(w * columns[at] for at, w in weights)), roughness)
        return _total([smooth, rough]) if roughness else smooth

    def peak(self, parents: Sequence[int]) -> Signal:
        """Falls with the distance from the values of one pilot row, each parent at a rate of its own."""
        scores = [self._sized(self._effect(at, identity), 1) for at in parents]
        ideal = [0.8 * score(self.pilot)[0] for score in scores]
        rates, power = self.rng.lognormal(-1, 0.5, len(scores)), self.rng.uniform(0, 2)

        def height(columns: Sequence[NDArray]) -> NDArray:
            parts = zip(scores, ideal, rates, strict=True)
            return (1 + sum(rate * (score(columns) - best) ** 2 for score, best, rate in parts)) ** -power

        return height

    def _effect(self, at: int, curve: Curve | None = None) -> Signal:
        of = (
            label_effects(self.rng, self.levels[at]) if at in self.levels else curve or random_curve(self.rng)
        )
        return lambda columns: of(columns[at])

    def _sized(self, signal: Signal, sd: float) -> Signal:
        values = np.asarray(signal(self.pilot))
        centre, factor = values.mean(), sd / (values.std() or 1)
        return lambda columns: factor * (signal(columns) - centre)

    def _add(self, mechanism: Mechanism) -> None:
        self.mechanisms.append(mechanism)
        self.pilot.append(
            mechanism.link(mechanism.signal(self.pilot) + mechanism.noise(self.rng, _PILOT_ROWS))
        )


def _total(terms: Sequence[Signal]) -> Signal:
    return lambda columns: reduce(np.add, (term(columns) for term in terms), np.zeros(1))


def _product(first: Signal, second: Signal) -> Signal:
    return lambda columns: np.tanh(first(columns) / 2) * np.tanh(second(columns) / 2)


def yield_link(rng: Generator) -> Curve:
    """Between 0 and 100, and usually nearer 0."""
    slope, centre = rng.uniform(0.7, 2.2), rng.uniform(-0.3, 1.2)
    return lambda z: 100 * expit(slope * (z - centre))
