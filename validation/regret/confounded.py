"""Random systems in which a hidden cause reverses, masks or fakes one knob's effect on the target.

The hidden cause U moves both the confounded knob K and the target. If K's true slope is b, and U adds c to
the target, then observations show the slope b + c * corr(U, K). Choosing c makes that slope opposite to b
(`reversed`), zero (`masked`), or non-zero although b is zero (`faked`).
"""

import string
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from core.equations import evaluate, parse
from core.problem import Goal, Knob, Problem
from core.systems.system import System, build_system
from validation.regret.generators import SystemBuilder

CONFOUNDINGS = ("reversed", "masked", "faked")

_HIDDEN = "hidden"
# Each pair is a range from which a system draws uniformly.
_CORRELATION = (0.75, 0.95)  # Between the hidden cause and the confounded knob.
_SHARE_OF_GAIN = (0.35, 0.65)  # What the confounded knob gives, or only seems to give where it is faked.
_FALSE_SLOPE = (0.7, 1.5)  # The size of a reversed or faked slope, as a multiple of the true one.
_COVERED_REACH = (2.0, 3.0)  # From a knob's mean to an end of its range, in standard deviations.
_UNCOVERED_REACH = (4.0, 6.0)  # The same, for an end that no observation comes near.
_SIGNAL_NOISE = (0.15, 0.4)  # Of the target and the mediators, in standard deviations of their signal.
_READING_NOISE = (0.3, 1.0)  # Of the proxy, the collider and the effect of the target, likewise.
_LOG_SPREAD = (0.1, 0.25)  # The standard deviation of log(target), where noise is multiplicative.


@dataclass(frozen=True)
class ConfoundedSystem:
    """A system, and the name of the knob that shares a hidden cause with its target."""

    system: System
    knob: str


def confounding_of(index: int) -> str:
    """The family of the suite's system number `index`. The three families take turns."""
    return CONFOUNDINGS[index % len(CONFOUNDINGS)]


def hidden_system(seed: int, index: int) -> ConfoundedSystem:
    """System number `index` of the `hidden` suite with generator seed `seed`. It has 2 to 4 knobs."""
    rng = np.random.default_rng((seed, index, 2))
    return confounded_system(rng, confounding_of(index), int(rng.integers(2, 5)))


def confounded_system(rng: Generator, confounding: str, knob_count: int) -> ConfoundedSystem:
    """Draw a system. One knob is confounded, one is a plain cause, and half of the rest do nothing."""
    names = map(str, rng.permutation(list(string.ascii_uppercase)))
    builder, target = SystemBuilder(rng), next(names)
    builder.define(_HIDDEN, "normal(0, 1)")
    correlation, share = rng.uniform(*_CORRELATION), rng.uniform(*_SHARE_OF_GAIN)
    own_noise = np.sqrt(1 - correlation**2) / correlation
    confounded = _add_knob(builder, next(names), _HIDDEN, own_noise)
    others = [_add_knob(builder, next(names), "normal(0, 1)", 0.0) for _ in range(knob_count - 1)]
    causes = [others[0], *(knob for knob in others[1:] if rng.random() < 0.5)]

    terms = [_confounded_effect(builder, confounded, share, confounding, names)]
    for knob, part in zip(causes, rng.dirichlet(np.full(len(causes), 4.0)), strict=True):
        curve = _peak(builder, knob) if rng.random() < 0.5 else _monotone(rng, builder.scores[knob.name])
        terms.append(_effect(builder, knob, curve, part * (1 - share), names, mediated=rng.random() < 0.5))
    goal: Goal = "maximize" if rng.random() < 0.5 else "minimize"
    _add_target(builder, target, f"{1 if goal == 'maximize' else -1} * ({' + '.join(terms)})")

    knobs = tuple(sorted([confounded, *others], key=lambda knob: knob.name))
    _add_readings(builder, target, knobs, names)
    return ConfoundedSystem(
        build_system(Problem(target, goal, knobs), builder.equations, [_HIDDEN]), confounded.name
    )


def _add_knob(builder: SystemBuilder, name: str, signal: str, noise: float) -> Knob:
    """Add a Gaussian knob. Each end of its range lies far beyond the observations one time in three."""
    rng = builder.rng
    builder.add(name, signal, (noise, noise))
    mean, spread = builder.pilot[name].mean(), builder.pilot[name].std()
    below, above = (
        rng.uniform(*(_UNCOVERED_REACH if rng.random() < 1 / 3 else _COVERED_REACH)) for _ in "lh"
    )
    return Knob(name, float(f"{mean - below * spread:.6g}"), float(f"{mean + above * spread:.6g}"))


def _monotone(rng: Generator, score: str) -> str:
    """A rising or falling curve that is straight, saturating, or has diminishing returns."""
    directed = f"({rng.choice((-1, 1))} * {score})"
    curves = (directed, f"tanh({directed} / {rng.uniform(3, 5):.3f})", f"-exp(-{directed} / 7)")
    return curves[rng.integers(len(curves))]


def _peak(builder: SystemBuilder, knob: Knob) -> str:
    """A curve whose optimum is inside the knob's range, at least one standard deviation from its mean."""
    rng, values = builder.rng, builder.pilot[knob.name]
    end = (rng.choice((knob.low, knob.high)) - values.mean()) / values.std()
    best = np.sign(end) * rng.uniform(1.0, 0.8 * abs(end))
    distance = f"(({builder.scores[knob.name]} - {best:.3f}) / {rng.uniform(2, 3.5):.3f})"
    return f"exp(-{distance} ** 2)" if rng.random() < 0.5 else f"-sqrt(1 + 4 * {distance} ** 2)"


def _effect(
    builder: SystemBuilder, knob: Knob, curve: str, gain: float, names: Iterator[str], *, mediated: bool
) -> str:
    """The target's term for `curve`, scaled so that the knob's best value adds about `gain`."""
    term = builder.standard(curve)
    grid = {knob.name: np.linspace(knob.low, knob.high, 101)}
    weight = gain / evaluate(parse(term), grid, lambda kind: 0.0, np).max()
    if mediated:
        mediator, side = next(names), builder.rng.choice((-1, 1))
        builder.add(mediator, f"{side} * {term}", _SIGNAL_NOISE)
        term = f"{side} * {builder.scores[mediator]}"
    return f"{weight:.5g} * {term}"


def _confounded_effect(
    builder: SystemBuilder, knob: Knob, gain: float, confounding: str, names: Iterator[str]
) -> str:
    """The target's terms for the confounded knob and for the hidden cause that distorts its slope."""
    rng, score = builder.rng, builder.scores[knob.name]
    mediated = rng.random() < 0.25 and confounding != "faked"
    effect = _effect(builder, knob, _monotone(rng, score), gain, names, mediated=mediated)
    slope, correlation = (np.mean(builder.sample(score) * builder.sample(term)) for term in (effect, _HIDDEN))
    false_slope = rng.uniform(*_FALSE_SLOPE) * slope
    bias = {"reversed": -slope - false_slope, "masked": -slope, "faked": false_slope}[confounding]
    hidden = f"{bias / correlation:.5g} * {_HIDDEN}"
    return hidden if confounding == "faked" else f"{effect} + {hidden}"


def _add_target(builder: SystemBuilder, name: str, signal: str) -> None:
    """Add the target, with additive noise in half of the systems and multiplicative noise in the rest."""
    rng = builder.rng
    if rng.random() < 0.5:
        builder.add(name, signal, _SIGNAL_NOISE)
        return
    noisy = f"{builder.standard(signal)} + normal(0, {rng.uniform(*_SIGNAL_NOISE):.3f})"
    builder.define(name, f"{10 ** rng.uniform(-1, 3):.4g} * exp({rng.uniform(*_LOG_SPREAD):.3f} * ({noisy}))")


def _add_readings(builder: SystemBuilder, target: str, knobs: tuple[Knob, ...], names: Iterator[str]) -> None:
    """Add, each by chance, three measured variables that predict the target without causing it."""
    rng, scores = builder.rng, builder.scores
    knob = knobs[rng.integers(len(knobs))].name
    proxy, effect = _HIDDEN, scores[target]
    collider = f"{scores[target]} + {rng.choice((-1, 1)) * rng.uniform(0.4, 0.8):.3f} * {scores[knob]}"
    for signal, chance in ((proxy, 1 / 3), (effect, 1 / 2), (collider, 1 / 3)):
        if rng.random() < chance:
            builder.add(next(names), signal, _READING_NOISE)
