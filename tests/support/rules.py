"""Random problems with rules, each built around a setting that keeps them, and a judge that shares no code
with the search space: it reads settings as text, and works in decimals and plain Python."""

import math
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtri

from core.belief.posterior import believe
from core.belief.surrogate import Diagnostics
from core.priors import Effort
from core.problem import Candidates, Knob, Limit, Mixture, Objective, Problem, Tie
from tests.support.beliefs import history_of
from tests.support.known_beliefs import believe_with

LABELS = ("water", "ethanol", "acetone")
FUNCTIONS = {"exp": math.exp, "sqrt": math.sqrt, "log": math.log, "sin": math.sin, "max": max, "abs": abs}
FORMS = ("{0}", "{0} + {1}", "3 * {0} - {1}", "{0} * {1}", "{0} ** 2 + {1} ** 2", "sqrt(abs({0})) + sin({1})")


def broken(problem, setting, rows=()):
    """What is wrong with a setting, as it would be printed. `rows` are the candidates."""
    exact = {
        name: value if isinstance(value, str) else Decimal(str(value)) for name, value in setting.items()
    }
    counted = set(setting) - {tie.follower for tie in problem.ties}
    if len(setting) < len(problem.always_set) or len(counted) > problem.set_size:
        yield "size"
    for name, value in setting.items():
        knob = problem.knob(name)
        if value not in knob.choices if knob.choices else not knob.low <= value <= knob.high:
            yield f"range of {name}"
        if knob.integer and type(value) is not int:
            yield f"{name} is not whole"
        if knob.step and (exact[name] - Decimal(str(knob.low))) % Decimal(str(knob.step)):
            yield f"step of {name}"
    for mixture in problem.mixtures:
        parts = [setting[name] for name in mixture.knobs if name in setting]
        if parts and (len(parts) < len(mixture.knobs) or abs(math.fsum(parts) - mixture.total) > 1e-9):
            yield "mixture"
    for tie in problem.ties:
        pair = [setting[name] for name in (tie.leader, tie.follower) if name in setting]
        if len(pair) == 1 or (pair and abs(tie.offset + tie.slope * pair[0] - pair[1]) > 0.01):
            yield "tie"
    for text in problem.constraints:
        used = set(compile(text, "", "eval").co_names) - set(FUNCTIONS)
        if used & set(setting) and not (used <= set(setting) and _holds(text, setting)):
            yield text
    for combination in problem.exclude:
        if all(setting.get(name) == value for name, value in combination.items()):
            yield f"exclusion {dict(combination)}"
    if rows and (part := {name: setting[name] for name in problem.candidates.names if name in setting}):
        yield from ["candidates"] * (part not in rows)


def _holds(text, setting):
    less, more = text.split("<=") if "<=" in text else text.split(">=")[::-1]
    less, more = (eval(side, FUNCTIONS.copy(), dict(setting)) for side in (less, more))
    return less <= more + 1e-12 * abs(more)


def random_value(generator, knob):
    if knob.choices:
        return knob.choices[generator.integers(len(knob.choices))]
    if knob.step or knob.integer:
        step = Decimal(str(knob.step or 1))
        count = int((Decimal(str(knob.high)) - Decimal(str(knob.low))) / step)
        value = Decimal(str(knob.low)) + step * int(generator.integers(count + 1))
        return int(value) if knob.integer else float(value)
    return float(generator.uniform(knob.low, knob.high))


def _knob(generator, name):
    shapes = [
        {"low": -2.5, "high": 7.0},
        {"low": 0.001, "high": 10.0, "scale": "log"},
        {"low": 0.1, "high": 2.05, "step": 0.15},
        {"low": 0.5, "high": 64.0, "step": 0.5, "scale": "log"},
        {"low": 1, "high": 12, "integer": True},
        {"low": -20, "high": 400, "integer": True, "step": 7},
        {"choices": (0.5, -2, 30)},
        {"choices": LABELS},
    ]
    extras = {
        "cost": float(generator.choice([0.1, 1, 2.5])),
        "per_batch": [None, None, None, 1, 2][generator.integers(5)],
    }
    return Knob(name, **extras, **shapes[generator.integers(len(shapes))])


def random_problem(seed):
    """A problem and its candidates. X is continuous and not shared, so settings never run out."""
    generator = np.random.default_rng(seed)

    def sometimes(chance=0.4):
        return bool(generator.random() < chance)

    knobs = [Knob("X", 1, 3), *(_knob(generator, f"K{at}") for at in range(generator.integers(1, 5)))]
    witness, mixtures, ties = {knob.name: random_value(generator, knob) for knob in knobs}, (), ()
    if sometimes():
        steps = [(None, None, None), (0.05, 0.05, 0.05), (0.1, 0.05, None), (0.2, 0.1, 0.05)][
            generator.integers(4)
        ]
        shared = 1 if sometimes(0.2) else None
        knobs += [
            Knob(f"M{at}", 0, 1, step=step, per_batch=None if at else shared) for at, step in enumerate(steps)
        ]
        witness |= {"M0": 0.2, "M1": 0.3, "M2": 0.5}
        mixtures = (Mixture(("M0", "M1", "M2"), 1),)
    tabled = [knob for knob in knobs[1:] if sometimes(0.7)] if sometimes() else []
    rows = [{knob.name: witness[knob.name] for knob in tabled}]
    rows += [
        {knob.name: random_value(generator, knob) for knob in tabled}
        for _ in range(generator.choice([5, 300]))
    ]
    if sometimes(0.25):
        knobs += [Knob("C", 20, 80), Knob("F", 50, 170, per_batch=2 if sometimes() else None)]
        witness, ties = witness | {"C": 35, "F": 95}, (Tie("C", "F", 32, 1.8),)
    constraints, numeric = [], [knob.name for knob in knobs if not knob.categorical]
    for _ in range(generator.integers(4)):
        formula = str(generator.choice(FORMS)).format(*generator.choice(numeric, 2))
        level, room = eval(formula, FUNCTIONS.copy(), witness), float(generator.choice([0.01, 0.3, 3]))
        constraints.append(
            f"{formula} <= {level + room!r}" if sometimes(0.5) else f"{formula} >= {level - room!r}"
        )
    finite = [knob for knob in knobs if knob.choices or knob.grid]
    exclude = [
        {knob.name: random_value(generator, knob) for knob in finite if sometimes(0.6)} for _ in range(4)
    ]
    problem = Problem(
        "Y",
        "maximize",
        tuple(knobs),
        designed=sometimes(0.6),
        mixtures=mixtures,
        ties=ties,
        constraints=tuple(constraints),
        exclude=tuple(entry for entry in exclude if not entry.items() <= witness.items()),
        candidates=Candidates.of(rows) if tabled else None,
        objectives=(Objective("Z", "minimize"),) * sometimes(0.25),
        limits=(Limit("Z", high=0.5),) * sometimes(0.25),
    )
    return replace(problem, goal="match", value=1.0) if sometimes(0.2) else problem, rows if tabled else []


def exact_fit(truth, sd=1e-4):
    """A stand-in for a model, which knows `truth(*knobs) -> outputs` to within `sd`."""
    shocks = sd * ndtri((np.arange(32) + 0.5) / 32)

    def fit(inputs, generator):
        data, outputs, size = inputs.data, list(inputs.outputs), len(inputs.data.names)

        def draws(points, generator=None):
            z = inputs.knobs.standardise(points, size)[1]
            values = np.array(truth(*(data.centre + data.scale * z)[:, inputs.knobs.columns].T)).T
            return ((values - data.centre[outputs]) / data.scale[outputs]).T[..., None] + shocks

        return SimpleNamespace(
            draws=draws,
            edges=np.zeros((size, size)),
            confounded=np.zeros((size, size)),
            ancestors=np.ones(size),
            noise=0.01,
            baseline=np.zeros(len(shocks)),
            effort=Effort(7, 6, 60, 512, 32) if inputs.problem.designed else Effort(3, 1, 10),
            diagnostics=Diagnostics(),
            run_variance=lambda points: np.full(len(points), 1e-4),
        )

    return fit


def random_belief(problem, rows, seed, real=False, **options):
    """Its rows keep no rules, as an older log's may not. Only a `real` one is fitted to them."""
    generator, columns = np.random.default_rng(seed), {}
    for knob in problem.knobs:
        values = [random_value(generator, knob) for _ in range(rows)]
        columns[knob.name] = np.array([LABELS.index(v) if knob.categorical else v for v in values], float)
    ranks = np.array([column.argsort().argsort() / max(rows, 1) for column in columns.values()])
    columns |= {name: generator.normal(size=len(ranks)) @ ranks for name in "YZ"}
    levels = {knob.name: LABELS for knob in problem.knobs if knob.categorical}
    was_set = dict.fromkeys(problem.knob_names, problem.designed)
    slopes = generator.normal(size=(len(problem.outputs), len(problem.knobs)))
    history = history_of(columns, was_set=was_set, levels=levels, **options)
    if real:
        return believe(problem, history, seed)
    return believe_with(exact_fit(lambda *knobs: slopes @ np.arcsinh(knobs) / 4, 0.2), problem, history, seed)
