"""A generator of ordinary campaigns whose truth is known.

A kind fixes the design and one trait. The seed draws the knobs, the response, its units and its noise, and
may add further traits. Nothing drifts, and the noise is Gaussian and even.
"""

from dataclasses import dataclass, replace
from itertools import product
from zlib import crc32

import numpy as np
from scipy.stats import norm

from core.problem import Bound, Knob, Objective, Problem

KINDS = {  # the design, and the trait that it always has
    "factorial": ("factorial", None),  # in standard order
    "sweep": ("sweep", None),
    "plates": ("plates", "labels"),
    "replicates": ("replicates", None),
    "labels": ("screen", "labels"),
    "side_product": ("scatter", "side_product"),
    "contexts": ("scatter", "contexts"),
    "failures": ("scatter", "failures"),
    "bounds": ("scatter", "bounds"),
    "objectives": ("scatter", "objectives"),
    "observed": ("scatter", "observed"),
    "confounded": ("scatter", "confounded"),
}
FURTHER_TRAITS, FURTHER_CHANCE = (
    ("labels", "side_product", "contexts", "failures", "bounds", "objectives"),
    0.1,
)

RANGES = {"temp": (40, 120), "time": (2, 26), "dose": (0.5, 2.5), "ph": (4, 10)}
LIGANDS, LOTS = ("L1", "L2", "L3", "L4"), ("A", "B")
CURVES = {  # of a knob's position u in its range, and a place c
    "line": lambda u, c: u,
    "peak": lambda u, c: -((u - c) ** 2) / max(c, 1 - c) ** 2,
    "plateau": lambda u, c: 1 - np.exp(-u / (0.6 * c)),
    "switch": lambda u, c: 1 / (1 + np.exp(-8 * (u - c))),
}
COST_NOISE = 0.15

# For averages over the knobs that are left alone, and over the noise.
NORMALS, QUANTILES = np.random.default_rng(0).normal(size=(4000, 4)), norm.ppf((np.arange(200) + 0.5) / 200)


@dataclass(frozen=True)
class Response:
    """A main effect of each knob, and an interaction of the first two. Positions run from 0 to 1."""

    curves: tuple
    places: np.ndarray
    sizes: np.ndarray
    interaction: float
    by_label: np.ndarray

    @classmethod
    def drawn(cls, count, random):
        sizes = random.uniform(0.4, 1, count) * random.choice([-1, 1], count)
        sizes[2:] *= random.random(count)[2:] < 0.6  # Some knobs are idle.
        curves, places = tuple(random.choice(list(CURVES), count).tolist()), random.uniform(0.3, 0.7, count)
        return cls(curves, places, sizes, random.choice([0, 1]) * random.normal(0, 0.6), random.random(4))

    def __call__(self, knobs, u):
        total = self.interaction * (u[..., 0] - 0.5) * (u[..., 1] - 0.5)
        for at, knob in enumerate(knobs):
            if knob.categorical:
                total = total + self.by_label[np.round(3 * u[..., at]).astype(int)]
            else:
                total = total + self.sizes[at] * CURVES[self.curves[at]](u[..., at], self.places[at])
        return total


@dataclass(frozen=True)
class System:
    """What the rows are drawn from. The target y is `level + unit * (response + lot's shift + noise)`."""

    problem: Problem
    traits: frozenset
    response: Response
    other: Response  # of the side product and the second objective
    level: float
    unit: float
    noise: float  # the standard deviation of one run, in the target's units
    lot_shift: float
    hidden: float  # the slope in y of a hidden cause, which also moves the first knob where that is not set

    @property
    def knobs(self):
        return self.problem.knobs

    @property
    def context(self):
        """The context that every question is about."""
        return {"lot": LOTS[0]} if "contexts" in self.traits else {}

    def snapped(self, u):
        """Move positions to those that the knobs allow."""
        steps = [3 if k.categorical else k.grid.last if k.grid else 10_000 for k in self.knobs]
        return np.round(np.clip(u, 0, 1) * steps) / steps

    def scattered(self, count, random):
        u = random.random((count, len(self.knobs)))
        return self.snapped(np.where([k.categorical for k in self.knobs], (4 * u - 0.5) / 3, u))

    def left_alone(self, normals):
        """The positions that the knobs take when nobody sets them."""
        spreads = [0.4 if knob.categorical else 0.17 for knob in self.knobs]
        return self.snapped(0.5 + spreads * normals[..., : len(self.knobs)])

    def setting(self, u):
        return {
            k.name: LIGANDS[round(3 * x)] if k.categorical else round(k.low + x * (k.high - k.low), 6)
            for k, x in zip(self.knobs, u.tolist(), strict=True)
        }

    def latent(self, u):
        return self.level + self.unit * self.response(self.knobs, u)

    def expected(self, u):
        """The expected target at positions `[..., knobs]`, in the `context`."""
        if not self.problem.bounds:
            return self.latent(u)
        return np.clip(self.latent(u)[..., None] + self.noise * QUANTILES, 0, 100).mean(-1)

    def truth(self, setting):
        """The expected target under a setting, which may leave knobs alone."""
        u = self.left_alone(NORMALS[: 1 if len(setting) == len(self.knobs) else None])
        for at, k in enumerate(self.knobs):
            if k.name in setting:
                value = setting[k.name]
                u[:, at] = LIGANDS.index(value) / 3 if k.categorical else (value - k.low) / (k.high - k.low)
        return float(self.expected(u).mean())

    def effect(self, at):
        """The range of the expected target along one knob, averaged over settings of the others."""
        u = self.scattered(200, np.random.default_rng(0))[:, None].repeat(25, 1)
        u[..., at] = np.linspace(0, 1, 25)
        return float(np.ptp(self.expected(self.snapped(u)), axis=1).mean())

    def regret(self, setting):
        """How far a setting falls short of the best, as a share of the gap from the average to the best."""
        values = self.problem.sign * self.expected(self.scattered(4000, np.random.default_rng(0)))
        return (values.max() - self.problem.sign * self.truth(setting)) / (values.max() - values.mean())

    def run(self, u, random, load=None):
        """Run once at positions `u`. `load` is the hidden cause, if that has moved a knob."""
        row, y = self.setting(u), float(self.latent(u)) + self.noise * random.normal()
        y += self.hidden * (random.normal() if load is None else load)
        if "contexts" in self.traits:
            row["lot"] = LOTS[random.integers(2)]
            y += self.lot_shift * LOTS.index(row["lot"])
        if "failures" in self.traits and random.random() < (0.8 if u[0] + u[1] > 1.6 else 0.08):
            return {**row, "y": "FAILED"}
        if "side_product" in self.traits:
            row["impurity"] = float(np.exp(self.other(self.knobs, u) + 0.05 * random.normal()))
        if "objectives" in self.traits:
            row["cost"] = float(20 + 5 * self.other(self.knobs, u)) + COST_NOISE * random.normal()
        return {**row, "y": float(np.clip(y, 0, 100)) if self.problem.bounds else float(y)}

    def observations(self, count, random):
        normals = random.normal(size=(count, 5))
        loads = 0.8 * normals[:, 0] + 0.6 * normals[:, 4]
        rows = (self.run(u, random, load) for u, load in zip(self.left_alone(normals), loads, strict=True))
        return [{**row, "intervention": ""} for row in rows if row["y"] != "FAILED"]

    def as_experiments(self, rows):
        return [{**row, "intervention": "|".join(self.problem.knob_names)} for row in rows]


def _factorial(system, random, times):
    shape = {2: (5, 4), 3: (3, 3, 3), 4: (3, 2, 2, 2)}[len(system.knobs)]
    levels = [np.linspace(0, 1, 4 if k.categorical else n) for k, n in zip(system.knobs, shape, strict=True)]
    return np.tile(list(product(*levels)), (times, 1))


def _sweep(system, random, times):
    """Sweep the first knob while the others vary at random, or else each knob in turn."""
    count = len(system.knobs)
    if random.random() < 0.5:
        u = system.scattered(25 * times, random)
        u[:, 0] = np.linspace(0, 1, len(u))
        return u
    u = np.full((count, 9 * times, count), 0.5)
    for at in range(count):
        u[at, :, at] = np.linspace(0, 1, 9 * times)
    return u.reshape(-1, count)


def _plates(system, random, times):
    u = system.scattered(32 * times, random)
    u[:, 0] = np.repeat(np.concatenate([random.permutation(5)[:4] / 4 for _ in range(times)]), 8)
    return u


def _replicates(system, random, times):
    u = np.repeat(system.scattered(12 * times, random), 3, 0)
    return random.permutation(u) if random.random() < 0.5 else u


def _scatter(system, random, times):
    return system.scattered(int(random.integers(7, 12)) * max(len(system.knobs), 3) * times, random)


DESIGNS = {
    "factorial": _factorial,
    "sweep": _sweep,
    "plates": _plates,
    "replicates": _replicates,
    "screen": _scatter,
    "scatter": _scatter,
}


def generator(kind, seed, purpose):
    return np.random.default_rng([crc32(kind.encode()), seed, crc32(purpose.encode())])


def _knobs(design, traits, random):
    names = list(RANGES)[: random.integers(2, 4 if "labels" in traits else 5)]
    # A screen and a plate have so few settings that a suggestion could be one that has been run.
    steps = 4 if design in ("screen", "plates") else None
    knobs = [Knob(name, *RANGES[name], step=steps and float(np.ptp(RANGES[name])) / steps) for name in names]
    if design == "plates":
        knobs[0] = replace(knobs[0], per_batch=1)
    return (*knobs, *[Knob("ligand", choices=LIGANDS)] * ("labels" in traits))


def system_of(kind, seed):
    random, (design, trait) = generator(kind, seed, "system"), KINDS[kind]
    traits = frozenset(
        {trait, *(name for name in FURTHER_TRAITS if random.random() < FURTHER_CHANCE)} - {None}
    )
    if "confounded" in traits:
        traits -= {"bounds"}  # `expected` averages over the noise alone.
    knobs = _knobs(design, traits, random)
    problem = Problem(
        "y",
        ("maximize", "minimize")[random.integers(2)],
        knobs,
        designed=traits.isdisjoint({"observed", "confounded"}),
        context=("lot",) * ("contexts" in traits),
        bounds=(Bound("y", 0, 100),) * ("bounds" in traits),
        objectives=(Objective("cost", "minimize"),) * ("objectives" in traits),
    )
    response, other = (Response.drawn(len(knobs), random) for _ in range(2))
    bare = System(problem, traits, response, other, 0, 1, 0, 0, 0)
    values = bare.latent(bare.scattered(2000, random))
    if "bounds" in traits:  # A fifth of the settings give a result at one of the bounds.
        spread, side = 20, random.integers(2)
        level = 100 * side - spread * np.quantile(values, 0.8 if side else 0.2) / values.std()
    else:
        spread = 10 ** random.uniform(-2, 3)
        level = spread * (random.choice([0, 4, 30]) - values.mean() / values.std())
    return replace(
        bare,
        level=float(level),
        unit=spread / values.std(),
        noise=spread * float(np.exp(random.uniform(np.log(0.04), np.log(0.25)))),
        lot_shift=spread * random.normal(),
        hidden=0.6 * spread * random.choice([-1, 1]) * ("confounded" in traits),
    )


def rows_of(kind, seed, times=1):
    """The campaign's log, or one of the same design that is `times` as long."""
    system, random = system_of(kind, seed), generator(kind, seed, "rows")
    positions = system.snapped(DESIGNS[KINDS[kind][0]](system, random, times))
    rows = [system.run(u, random) for u in positions]
    if system.problem.designed:
        return rows
    return system.observations(100 * times, random) + system.as_experiments(rows)
