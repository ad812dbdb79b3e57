"""A made-up table of experiments whose best rows are known."""

import csv
import json
from dataclasses import replace
from itertools import product

from core.problem import Descriptors
from validation.regret.tables.protocol import TableTask, build_table

KNOBS = ("lot", "base", "heat")
GOALS = (("loss", "minimize"), ("purity", "maximize"))
BASES = {"None": 3.0, "KOH": 0.0, "DBU": 6.0}


def columns(lots=4):
    """36 rows a lot. In each, the loss is least with KOH at a heat of 8, and purity falls with the heat."""
    rows = [
        (f"lot {lot}", base, float(heat), lot + BASES[base] + (heat - 8) ** 2 / 4, 20.0 - heat, heat / 2)
        for lot, base, heat in product(range(lots), BASES, range(12))
    ]
    return dict(zip((*KNOBS, "loss", "purity", "colour"), zip(*rows, strict=True), strict=True))


def task(kind="target", name="toy", lots=4):
    strengths = Descriptors("base", tuple(BASES), ("strength",), [[value] for value in BASES.values()])
    table = build_table(name, KNOBS, GOALS, columns(lots), "lot")
    return TableTask(replace(table, descriptors=(strengths,)), kind)


def write_folder(folder, names=("toy",), lots=4, **changes):
    folder.mkdir(exist_ok=True)
    table = columns(lots)
    for name in names:
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    entry = {"knobs": KNOBS, "target": "loss", "goal": "minimize", "other_objectives": dict(GOALS[1:])}
    index = [{"name": name, **entry, "context": "lot", **changes} for name in names]
    (folder / "index.json").write_text(json.dumps(index))
    return folder


class InOrder:
    """Takes the next candidates, and keeps what it was shown."""

    def __init__(self):
        self.shown = []

    def __call__(self, problem, seed):
        self.problem = problem
        return self

    def choose(self, tried, count, trials_left):
        self.shown.append(tried)
        return list(range(len(tried), len(tried) + count))

    def recommend(self, tried):
        return len(tried)
