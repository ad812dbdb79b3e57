"""A small log, and shorthands for saving, loading and inspecting others."""

from pathlib import Path

import numpy as np

from cbo_cli.logs.load import load_log
from core.problem import Knob, Problem

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
CLEAN = (FIXTURES / "log.csv").read_text(encoding="utf-8")
PROBLEM = Problem("Y", "maximize", (Knob("temp", 0, 2000), Knob("solvent", choices=("water", "éther"))))


def saved(folder, content, name="log.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def loaded(folder, content, spec=PROBLEM):
    return load_log(saved(folder, content), spec)


def column(log, name):
    return log.history.values[:, log.history.names.index(name)].tolist()


def noticed(log, *words):
    return any(all(word in notice for word in words) for notice in log.notices)


def assert_is_clean_log(log):
    """The content of fixtures/log.csv under PROBLEM, written out again."""
    history = log.history
    assert history.names == ("dose", "solvent", "temp", "Y")
    expected = [[0.5, 0, 20, 1.25], [1.125, 1, 35, 2500.5], [0.25, 0, 50, -3.5], [np.nan, 1, 1200, 4]]
    np.testing.assert_array_equal(history.values, expected)
    assert np.argwhere(history.was_set).tolist() == [[1, 2], [2, 1], [2, 2]]
    assert history.levels == {"solvent": ("water", "éther")}
    assert (list(history.pending), list(history.failed)) == ([{"temp": 60}], [{"temp": 70}])
    assert (log.rows.used, log.rows.pending, log.rows.failed, log.rows.skipped) == (4, 1, 1, 0)
