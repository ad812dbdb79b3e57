"""Generators of the `random` suite's systems and of the `processes` suite's designed systems.

They share no code with the training curriculum, so the policy has met none of these systems. Equations are
written on z-scores and then given raw units. A pilot sample, drawn as the system grows, supplies each
variable's mean and standard deviation.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from core.equations import evaluate, parse
from core.problem import Goal, Knob, Problem
from core.systems.system import System, build_system
from validation.regret.truth import Truth, causes_of_target

_PILOT_ROWS = 2048

FAMILIES = ("additive", "interacting", "noisy", "confounded")
KINDS = ("measured", "one-hidden", "decoy")
LEAST_GAIN = 1.0  # In standard deviations of the target.
MOST_FROM_THE_MIDDLE = 0.5  # The share of the gain that the middle of every range may give.
# Ranges for the size of the noise in a process, in standard deviations of the variable's signal.
_PROCESS_NOISE = (0.03, 0.10)
_TARGET_NOISE = (0.05, 0.15)
_DECOY_NOISE = (0.1, 0.4)


class SystemBuilder:
    """Builds a system one variable at a time, causes first.

    For each variable so far, `equations` holds its equation, `pilot` a sample of it, and `scores` an
    expression for its z-score.
    """

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.equations: dict[str, str] = {}
        self.scores: dict[str, str] = {}
        self.pilot: dict[str, NDArray] = {}

    def add_knob(self, name: str) -> Knob:
        """Add a knob that is uniform over its range when not set, so doing nothing gives the average."""
        width = 10 ** self.rng.uniform(-1, 2.5)
        low = width * self.rng.choice((0.0, self.rng.uniform(0.1, 3)))
        knob = Knob(name, float(f"{low:.3g}"), float(f"{low + width:.3g}"))
        self.define(name, f"uniform({knob.low}, {knob.high})")
        return knob

    def add(self, name: str, signal: str, noise: tuple[float, float]) -> None:
        """Add a variable that follows the expression `signal`, in random units and with Gaussian noise.

        The size of the noise, in standard deviations of the signal, is drawn from the range `noise`.
        """
        scale = 10 ** self.rng.uniform(-2, 3)
        offset = scale * self.rng.choice((0.0, self.rng.uniform(3, 10), self.rng.uniform(-30, 30)))
        score = f"{self.standard(signal)} + normal(0, {self.rng.uniform(*noise):.3f})"
        self.define(name, f"{offset:.6g} + {scale:.6g} * ({score})")

    def standard(self, text: str) -> str:
        """An expression for the z-score of the expression `text`."""
        values = self.sample(text)
        return f"(({text} - {values.mean():.6g}) / {values.std():.6g})"

    def sample(self, text: str) -> NDArray:
        """The values of the expression `text` on the pilot sample."""
        return evaluate(parse(text), self.pilot, lambda kind: getattr(self.rng, kind)(size=_PILOT_ROWS), np)

    def define(self, name: str, text: str) -> None:
        """Add a variable whose equation is exactly `text`."""
        self.equations[name], self.pilot[name] = text, self.sample(text)
        self.scores[name] = self.standard(name)


def response(rng: Generator, score: str) -> str:
    """A random curve in `score`: straight, saturating, accelerating, hinged, peaked or wavy."""
    shifted, side = f"({score} - {rng.uniform(-1, 1):.3f})", rng.choice((-1, 1))
    curves = (
        score,
        f"tanh({rng.uniform(0.6, 1.4):.3f} * {shifted})",
        f"exp({side * rng.uniform(0.3, 0.7):.3f} * {score})",
        f"log(1 + exp({2 * side} * {shifted}))",
        f"exp(-({shifted} / {rng.uniform(1.2, 2.2):.3f}) ** 2)",
        f"sin({rng.uniform(0.7, 1.4):.3f} * {shifted})",
    )
    return curves[rng.integers(len(curves))]


def family_of(index: int) -> str:
    return FAMILIES[index % len(FAMILIES)]


def random_system(seed: int, index: int) -> System:
    """System number `index` of the `random` suite with generator seed `seed`.

    It is redrawn until at least two knobs cause the target and `LEAST_GAIN` can be gained.
    """
    rng = np.random.default_rng((seed, index))
    while True:
        system, spread = _draw_random_system(rng, family_of(index))
        causes = causes_of_target(system).intersection(system.problem.knob_names)
        if len(causes) >= 2 and _easy_gain(rng, system) >= LEAST_GAIN * spread:
            return system


def _easy_gain(rng: Generator, system: System) -> float:
    """The gain of the best of 256 random settings of every knob, which any method could reach."""
    truth = Truth(system, 128)
    settings = {knob.name: rng.uniform(knob.low, knob.high, 256) for knob in system.problem.knobs}
    return float(np.max(system.problem.sign * (truth.values(settings) - truth.value({}))))


@dataclass(frozen=True)
class _Graph:
    """A random system's causal graph. `parents` lists causes before their effects."""

    parents: tuple[tuple[str, tuple[str, ...]], ...]
    target: str
    knobs: tuple[str, ...]
    hidden: tuple[str, ...]


def _draw_random_system(rng: Generator, family: str) -> tuple[System, float]:
    """Return a system and the standard deviation of its target."""
    graph = _draw_graph(rng, family)
    builder = _RandomSystemBuilder(rng, family, graph)
    for name, parents in graph.parents:
        builder.add_effect(name, parents)
    goal: Goal = "maximize" if rng.random() < 0.5 else "minimize"
    problem = Problem(graph.target, goal, tuple(map(builder.knob, graph.knobs)))
    return build_system(problem, builder.equations, graph.hidden), float(builder.pilot[graph.target].std())


def _draw_graph(rng: Generator, family: str) -> _Graph:
    size = int(rng.integers(7, 13))
    names = _pick(rng, list(string.ascii_uppercase), size)
    place = size - 1 - int(rng.integers(1, 4 if size > 8 else 3))
    before, target, after = names[:place], names[place], names[place + 1 :]
    parents = {
        name: _pick(rng, names[:at], rng.choice(4, p=(0.2, 0.4, 0.3, 0.1))) for at, name in enumerate(names)
    }
    parents[target] = _pick(rng, before, int(rng.integers(2, 5)))
    for name in after:
        if name == after[0] or rng.random() < 0.5:
            parents[name] = list(dict.fromkeys([target, *parents[name]]))[:3]
    others = _pick(rng, before + after[1:], size)
    knobs = [after[0], *others[: round(rng.uniform(0.5, 0.8) * len(others))]]
    hidden = ("hidden1", "hidden2")[: rng.integers(1, 3)] if family == "confounded" else ()
    settable = [name for name in before if name in knobs]
    for cause in hidden:
        for name in dict.fromkeys([target, *_pick(rng, settable, 1), *_pick(rng, before, 1)]):
            parents[name].append(cause)
    ordered = [(name, ()) for name in hidden], [(name, tuple(parents[name])) for name in names]
    return _Graph((*ordered[0], *ordered[1]), target, tuple(sorted(knobs)), hidden)


def _pick(rng: Generator, names: list[str], count: int) -> list[str]:
    return [names[index] for index in rng.permutation(len(names))[:count]]


class _RandomSystemBuilder(SystemBuilder):
    """Gives each variable of a graph a mechanism of the given family."""

    def __init__(self, rng: Generator, family: str, graph: _Graph) -> None:
        super().__init__(rng)
        self.family, self.graph = family, graph

    def add_effect(self, name: str, parents: tuple[str, ...]) -> None:
        rng, is_target = self.rng, name == self.graph.target
        seen = [self.scores[parent] for parent in parents if parent not in self.graph.hidden]
        share = (rng.uniform(0.25, 0.55) if is_target else rng.uniform(0.4, 0.8)) if parents else 1.0
        score = self._scaled(_noise(rng, self.family, seen), share)
        if parents:
            unseen = [self.scores[parent] for parent in parents if parent in self.graph.hidden]
            score += " + " + self._scaled(self._signal(seen, unseen, is_target), np.sqrt(1 - share**2))
        scale = 10 ** rng.uniform(-2, 3)
        offset = scale * rng.choice((0.0, rng.uniform(3, 10), rng.uniform(-100, 100)))
        self.equations[name] = f"{offset:.6g} + {scale:.6g} * ({score})"
        self.scores[name] = f"(({name} - {offset:.6g}) / {scale:.6g})"
        self.pilot[name] = self.sample(self.equations[name])

    def knob(self, name: str) -> Knob:
        below, above = self.rng.uniform(2, 3, 2) * self.pilot[name].std()
        mean = self.pilot[name].mean()
        return Knob(name, float(f"{mean - below:.5g}"), float(f"{mean + above:.5g}"))

    def _signal(self, seen: list[str], unseen: list[str], is_target: bool) -> str:
        rng = self.rng
        terms = [(_response(rng, score, of_target=is_target), rng.uniform(0.4, 1.0)) for score in seen]
        terms += [(score, rng.uniform(0.7, 1.3)) for score in unseen]
        if self.family == "interacting" and len(seen) > 1:
            for _ in range(1 + (is_target and len(seen) > 2)):
                terms.append((_interaction(rng, *_pick(rng, seen, 2)), rng.uniform(0.8, 1.5)))
        return " + ".join(self._scaled(term, weight * rng.choice((-1, 1))) for term, weight in terms)

    def _scaled(self, text: str, spread: float) -> str:
        """The expression, centred and stretched to the standard deviation `spread`."""
        values = self.sample(text)
        return f"{spread / values.std():.4g} * ({text} - {values.mean():.4g})"


def _response(rng: Generator, score: str, *, of_target: bool) -> str:
    """A dose-response curve. Only the target's may be quadratic, as a chain of squares would explode."""
    shifted = f"({score} - {rng.uniform(-1.2, 1.2):.3f})"
    curves = [
        score,
        score,
        f"tanh({rng.uniform(0.6, 1.6):.3f} * {shifted})",
        f"log(1 + exp({rng.choice((-2, 2))} * {shifted}))",
        f"exp(-({shifted} / {rng.uniform(1.0, 2.0):.3f}) ** 2)",
        f"sin({rng.uniform(0.7, 1.5):.3f} * {shifted})",
        *[f"{shifted} ** 2"] * of_target,
    ]
    return curves[rng.integers(len(curves))]


def _interaction(rng: Generator, first: str, second: str) -> str:
    """A product, a switch, a limiting factor, or a ridge along which two causes must be balanced."""
    shift, side = f"{rng.uniform(-1, 1):.3f}", rng.choice((-1, 1))
    forms = [
        f"tanh({first} / 3) * ({second} - {shift})",
        f"sigmoid({2 * side} * ({first} - {shift})) * {_response(rng, second, of_target=False)}",
        f"min({first}, {side} * {second} + {shift})",
        f"exp(-(({first} + {side} * {second} - {shift}) / 2) ** 2)",
    ]
    return forms[rng.integers(len(forms))]


def _noise(rng: Generator, family: str, scores: list[str]) -> str:
    if family != "noisy":
        return "normal(0, 1)"
    tails = ("laplace(0, 1)", "normal(0, 1) * exp(normal(0, 0.6))", "exp(normal(0, 0.7)) - 1.2776")
    tail = tails[rng.integers(len(tails) if scores else 1)]
    if not scores:
        return tail
    return f"({tail}) * (0.3 + sigmoid({rng.choice((-2, 2))} * {_pick(rng, scores, 1)[0]}))"


def kind_of(index: int) -> str:
    return KINDS[index % len(KINDS)]


def process_system(seed: int, index: int) -> System:
    """System number `index` of the `processes` suite with generator seed `seed`.

    Knobs drive intermediates, and only the intermediates drive the target. It is redrawn until `LEAST_GAIN`
    can be gained and the middle of the ranges is far from optimal.
    """
    rng = np.random.default_rng((seed, index, 1))
    while True:
        system, spread = _draw_process(rng, index)
        truth, knobs, sign = Truth(system, 16), system.problem.knobs, system.problem.sign
        average = Truth(system, 1024).value({})
        tried = truth.values({knob.name: rng.uniform(knob.low, knob.high, 512) for knob in knobs})
        middle = truth.value({knob.name: (knob.low + knob.high) / 2 for knob in knobs})
        gain = np.max(sign * (tried - average))
        if gain >= LEAST_GAIN * spread and sign * (middle - average) <= MOST_FROM_THE_MIDDLE * gain:
            return system


def _draw_process(rng: Generator, index: int) -> tuple[System, float]:
    """Return a process and the standard deviation of its target."""
    target, decoy, *names = map(str, rng.permutation(list(string.ascii_uppercase)))
    builder, kind = SystemBuilder(rng), kind_of(index)
    settable, intermediates = names[: rng.integers(6, 9)], names[-rng.integers(3, 5) :]
    knobs = tuple(map(builder.add_knob, sorted(settable)))
    for name, causes in zip(intermediates, _wiring(rng, settable, intermediates), strict=True):
        builder.add(name, _stage(builder, causes), _PROCESS_NOISE)
    goal: Goal = "maximize" if rng.random() < 0.5 else "minimize"
    builder.add(
        target, f"{1 if goal == 'maximize' else -1} * ({_quality(builder, intermediates)})", _TARGET_NOISE
    )
    hidden = {"measured": [], "one-hidden": [str(rng.choice(intermediates))], "decoy": intermediates}[kind]
    if kind == "decoy" and index // len(KINDS) % 2:
        builder.add(decoy, f"tanh({builder.scores[target]} / 3)", _DECOY_NOISE)
    elif kind == "decoy":
        builder.add(decoy, _stage(builder, list(rng.permutation(settable)[:3])), _PROCESS_NOISE)
    problem = Problem(target, goal, knobs, designed=True)
    return build_system(problem, builder.equations, hidden), float(builder.pilot[target].std())


def _wiring(rng: Generator, knobs: Sequence[str], intermediates: Sequence[str]) -> list[list[str]]:
    """Draw each intermediate's causes: 2 or 3 knobs, and one time in three an earlier intermediate."""
    active = set(knobs[int(rng.integers(0, 3)) :])
    while True:
        causes = [list(rng.permutation(sorted(active))[: rng.integers(2, 4)]) for _ in intermediates]
        if active == set().union(*causes):
            break
    for place in range(1, len(causes)):
        if rng.random() < 1 / 3:
            causes[place].append(intermediates[int(rng.integers(place))])
    return causes


def _stage(builder: SystemBuilder, causes: Sequence[str]) -> str:
    """An intermediate's signal: a curve in each cause, plus an interaction of two of them."""
    rng, scores = builder.rng, [builder.scores[name] for name in causes]
    first, second = rng.permutation(scores)[:2]
    joints = (
        f"{first} * {second}",
        f"sigmoid({rng.choice((-2, 2))} * {first}) * {response(rng, second)}",
        f"(1 - exp(-exp(0.6 * ({first} + {rng.choice((-1, 1))} * {second}))))",
    )
    terms = [(response(rng, score), rng.uniform(0.5, 1.0)) for score in scores]
    terms.append((joints[rng.integers(len(joints))], rng.uniform(0.2, 0.7)))
    return " + ".join(f"{size * rng.choice((-1, 1)):.3f} * {builder.standard(term)}" for term, size in terms)


def _quality(builder: SystemBuilder, intermediates: Sequence[str]) -> str:
    """The target's signal, which peaks near values of the intermediates that some setting gives."""
    rng = builder.rng
    scores = [builder.scores[name] for name in rng.permutation(intermediates)]
    reached = np.column_stack([builder.sample(score) for score in scores])
    low, high = np.quantile(reached, (0.05, 0.95), axis=0)
    ideal = rng.choice(reached[((low < reached) & (reached < high)).all(1)])
    gaps = [
        f"(({score} - {best:.3f}) / {rng.uniform(0.8, 1.4):.3f})"
        for score, best in zip(scores, ideal, strict=True)
    ]
    first, second, *rest = gaps
    bowl, others = _distance(rng, gaps), _distance(rng, [second, *rest])
    windows = " + ".join(f"{rng.uniform(0.5, 1):.3f} * exp(-{gap} ** 2)" for gap in rest)
    shapes = (
        f"exp(-{bowl} / 2)",  # One peak.
        f"1 / (1 + {bowl} / 2)",  # The same, with long slopes.
        f"-sqrt(1 + {bowl})",  # A loss that goes on growing.
        f"sigmoid({rng.choice((-2, 2))} * {first} + 1) * exp(-{others} / 2)",  # Conversion times selectivity.
        f"1.5 * exp(-{_distance(rng, [first, second])} / 2) + {windows}",  # Separate merits, added up.
    )
    return shapes[rng.integers(len(shapes))]


def _distance(rng: Generator, gaps: Sequence[str]) -> str:
    """A random quadratic form in `gaps`, with cross terms small enough to keep it positive definite."""
    most = 1.6 / (len(gaps) - 1)
    crosses = [f"{rng.uniform(-most, most):.3f} * {a} * {b}" for a, b in combinations(gaps, 2)]
    return f"({' + '.join([*(f'{gap} ** 2' for gap in gaps), *crosses])})"
