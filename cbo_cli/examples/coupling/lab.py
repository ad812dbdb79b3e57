"""A made-up cross-coupling on two substrates, for `cbo optimize --simulator lab.py:second`."""

import csv
import math
import random
from pathlib import Path
from typing import Any

with Path(__file__).with_name("ligands.csv").open(encoding="utf-8") as file:
    LIGANDS = {row["ligand"]: row for row in csv.DictReader(file)}
BASES = {"K2CO3": 0.7, "K3PO4": 1.0, "CsF": 0.5}


def expected(knobs: dict[str, Any], most: float, best_temperature: float) -> float:
    """The yield without noise. The best ligands are strong donors with a cone angle near 170."""
    ligand = LIGANDS[knobs["ligand"]]
    fit = math.exp(-(((float(ligand["cone angle"]) - 170) / 70) ** 2))
    heat = math.exp(-(((knobs["temperature"] - best_temperature) / 45) ** 2))
    return most * fit * (0.2 + 0.8 * float(ligand["donor strength"])) * BASES[knobs["base"]] * heat


def _measured(mean: float) -> dict[str, float]:
    return {"yield": round(min(max(random.gauss(mean, 2), 0), 100), 1)}


def first(knobs: dict[str, Any]) -> dict[str, float]:
    """One run on last month's substrate."""
    return _measured(expected(knobs, 95, 85))


def second(knobs: dict[str, Any]) -> dict[str, float]:
    """One run on the new substrate, which gives less and needs more heat."""
    return _measured(expected(knobs, 75, 95))
