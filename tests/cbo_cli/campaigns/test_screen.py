"""What `cbo suggest` looks like on a terminal."""

import io
import re
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest

from cbo_cli.campaigns.wording import setting_text
from cbo_cli.main import run
from core.problem import Knob, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.studies import write_log


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def screen(monkeypatch):
    """The lines that a command leaves on a terminal of 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")

    def lines(*arguments):
        with redirect_stdout(terminal := Terminal()), redirect_stderr(terminal):
            assert run([*map(str, arguments), "--policy", "ucb:0.5"]) == 0
        return re.sub(r"\x1b\[[0-9;]*[mK]|\r", "", terminal.getvalue()).splitlines()

    return lines


def test_the_example_fits_one_screen(demo, screen):
    lines = screen("suggest", demo / "log.csv", "--problem", demo / "problem.toml", "--batch", 3)
    assert len(lines) <= 32 and max(map(len, lines)) <= 80


def test_notices_come_first_and_cautions_last_and_only_a_terminal_abridges(tmp_path, screen):
    table = np.random.default_rng(0).random((30, 9))
    rows = [
        {f"column_{at}": x for at, x in enumerate(row)} | {"y": row[0] ** 2 + row[8] / 2} for row in table
    ]
    for row, noise in zip(rows, np.random.default_rng(1).normal(0, 0.05, 30), strict=True):
        row["y"] += noise
    command = ("suggest", write_log(tmp_path / "log.csv", rows), "--target", "y", "--maximize")
    lines, answer = screen(*command), cbo_json(*command, "--policy", "ucb:0.5")
    starts = [line.split()[0] for line in lines if re.match("Note:|Caution:|Goal:|Adopt", line)]
    notes, cautions = len(answer["warnings"]) - len(answer["cautions"]), len(answer["cautions"])
    assert notes and cautions and starts == [*["Note:"] * notes, "Goal:", "Adopt", *["Caution:"] * cautions]
    (long,) = (warning for warning in answer["warnings"] if warning.startswith("Took from"))
    assert "column_8" in long and "--json has the rest" in " ".join(" ".join(lines).split())
    assert long in cbo(*command, "--policy", "ucb:0.5").stderr


def test_a_formulation_names_its_ingredients_and_sums_up_the_absent_ones():
    problem = Problem("y", "maximize", tuple(Knob(name, 0, 1) for name in "abcdefgh"))
    setting = dict.fromkeys("abcdefgh", 0.0) | {"c": 0.5, "g": 1.0}
    assert setting_text(problem, setting, ", ") == "c = 0.5, g = 1, the other 6 knobs = 0"
    del setting["a"]  # One that is left alone must not be taken for 0.
    assert setting_text(problem, setting | {"g": 0.0}).count(" = 0\n") == 5


def test_a_large_batch_gives_its_chances_in_a_column(demo):
    command = (
        "suggest",
        demo / "log.csv",
        "--problem",
        demo / "problem.toml",
        "--batch",
        9,
        "--policy",
        "ucb",
    )
    shown = cbo(*command).stdout
    assert shown.count("\nWhy ") == 4 and len(re.findall(r"\d%\n", shown)) == 9
