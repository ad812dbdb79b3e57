"""The standard test systems of causal Bayesian optimisation.

`toy` and `synthetic` are the models of Aglietti et al. 2020; `psa` is as used by Sussex et al. 2023.
"""

from pyrsistent import PMap, pmap

from core.problem import Knob, Problem
from core.systems.system import System, build_system

_NOISE = "normal(0, 1)"

_TOY = build_system(
    Problem("Y", "minimize", (Knob("X", -5, 5), Knob("Z", -5, 20))),
    {"X": _NOISE, "Z": "normal(exp(-X), 1)", "Y": "normal(cos(Z) - exp(-Z / 20), 1)"},
)

_SYNTHETIC = build_system(
    Problem("Y", "minimize", (Knob("B", -5, 4), Knob("D", -5, 5), Knob("E", -6, 3)), max_set_size=2),
    {
        "U1": _NOISE,
        "U2": _NOISE,
        "F": _NOISE,
        "A": "normal(F ** 2 + U1, 1)",
        "B": "normal(U2, 1)",
        "C": "normal(exp(-B), 1)",
        "D": "normal(exp(-C) / 10, 1)",
        "E": "normal(cos(A) + C / 10, 1)",
        "Y": "normal(cos(D) - D / 5 + sin(E) - E / 4 + U1 + exp(-U2), 1)",
    },
    hidden=("U1", "U2"),
)

_PSA = build_system(
    Problem("Y", "minimize", (Knob("aspirin", 0, 1), Knob("statin", 0, 1))),
    {
        "age": "uniform(55, 75)",
        "bmi": "normal(27 - 0.01 * age, 0.7)",
        "aspirin": "sigmoid(-8 + 0.10 * age + 0.03 * bmi)",
        "statin": "sigmoid(-13 + 0.10 * age + 0.20 * bmi)",
        "cancer": "sigmoid(2.2 - 0.05 * age + 0.01 * bmi - 0.04 * statin + 0.02 * aspirin)",
        "Y": "normal(6.8 + 0.04 * age - 0.15 * bmi - 0.60 * statin + 0.55 * aspirin + cancer, 0.4)",
    },
)

BUILTIN: PMap[str, System] = pmap({"toy": _TOY, "synthetic": _SYNTHETIC, "psa": _PSA})
