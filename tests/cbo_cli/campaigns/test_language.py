"""The problem language as a user meets it: in files, commands and `Study`."""

import csv
import re
from itertools import product

import numpy as np
import openpyxl
import pytest

from cbo_cli import InputError, Study
from cbo_cli.problems.problem_file import read_problem, read_system, system_from_toml, system_to_toml
from tests.support.cli import cbo, cbo_json
from tests.support.rules import broken

RULED = """
target = "yield"
goal = "maximize"
designed = true
constraints = ["10 * equiv + time <= 28", "equiv ** 2 * time >= 3.3"]
exclude = [{ solvent = "THF", base = ["NaH", "KOH"] }]

[knobs]
solvent = { choices = ["THF", "DMF"] }
base = { choices = ["NaH", "KOH", "DBU"] }
equiv = [1, 3]
time = { range = [1, 24], step = 0.1 }
temp = { range = [30, 110], per_batch = 1 }

[objectives]
cost = "minimize"
"""
PLAIN = 'target = "y"\ngoal = "maximize"\ndesigned = true\n'
UCB = ("--policy", "ucb")


def written(path, text):
    path.write_text(text)
    return path


def rows_of(path):
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with path.open() as file:
        return [{name: typed(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def typed(cell):
    return float(cell) if re.fullmatch(r"[-\d.e]+", cell) else cell


def printed(text, problem):
    text = re.sub(r"(?m)^Why.*", "", text)
    cells = re.findall(rf" ({'|'.join(problem.knob_names)}) = ([^\s,]+)", text.partition("Best measured")[0])
    size = len(problem.knobs)
    return [{name: typed(cell) for name, cell in cells[at : at + size]} for at in range(0, len(cells), size)]


@pytest.mark.parametrize("name", ["log.csv", "log.xlsx"])
def test_a_campaign_starts_from_nothing(tmp_path, name):
    file, log = written(tmp_path / "p.toml", RULED), tmp_path / name
    refused = cbo("suggest", log, "--problem", file)
    assert (refused.code, log.exists()) == (2, False) and "give --append" in refused.stderr

    answer = cbo_json("suggest", log, "--problem", file, "--append", "--batch", 8, *UCB)
    problem, rows = read_problem(file), rows_of(log)
    settings = [{name: row[name] for name in problem.knob_names} for row in rows]
    assert settings == [option["set"] for option in answer["suggestions"]]
    assert not [fault for setting in settings for fault in broken(problem, setting)]
    assert {row["yield"] for row in rows} == {"PENDING"} and "cost" in rows[0]
    assert [setting["solvent"] for setting in settings].count("THF") in (3, 4)
    assert (answer["pareto"], answer["best"]["mean"], answer["best_measured"]) == ([], None, None)
    assert answer["suggestions"][0]["outcomes"]["cost"] == {"mean": None, "interval": [None, None]}
    assert not any("bservation" in warning for warning in answer["warnings"])

    again = cbo_json("suggest", log, "--problem", file, "--batch", 2, *UCB)
    assert again["rows"]["pending"] == 8
    assert abs(again["suggestions"][0]["set"]["temp"] - settings[0]["temp"]) > 15


def test_every_table_prints_settings_that_keep_the_rules(tmp_path):
    file, generator = written(tmp_path / "p.toml", RULED), np.random.default_rng(0)
    lines = ["solvent,base,equiv,time,temp,cost,yield"]
    for solvent, base, _ in product(("THF", "DMF"), ("NaH", "KOH", "DBU"), range(4)):
        equiv, time, temp = generator.uniform([1, 1, 30], [3, 24, 110]).round(2)
        result = 20 * equiv + 2 * time + 15 * (solvent == "THF") + 10 * (base == "NaH") + generator.normal()
        lines.append(f"{solvent},{base},{equiv},{time},{temp},{10 * equiv + time:.2f},{result:.2f}")
    log, problem = written(tmp_path / "log.csv", "\n".join(lines) + "\n"), read_problem(file)
    result = cbo("suggest", log, "--problem", file, "--batch", 3, "--append", *UCB)
    assert "Goal: maximize yield, minimize cost." in result.stdout and "Pareto front" in result.stdout
    settings = printed(result.stdout, problem)
    assert len(settings) > 8
    assert not [fault for setting in settings for fault in broken(problem, setting)]
    assert settings[:3] == [{name: row[name] for name in problem.knob_names} for row in rows_of(log)[-3:]]
    assert 10 * settings[3]["equiv"] + settings[3]["time"] > 27.5  # The best lies on the constraint.


def test_the_json_gives_a_front_of_which_the_best_is_the_first(tmp_path):
    lines = [f"{x},{1 - (x - 1) ** 2},{x},{3 * x}" for x in np.linspace(0, 1, 15)]
    log = written(tmp_path / "log.csv", "\n".join(["x,y,cost,pH", *lines]))
    text = (
        PLAIN + '[knobs]\nx = [0, 1]\n[objectives]\ncost = "minimize"\npH = { goal = "match", value = 1 }\n'
        "[limits]\ny = { min = 0.2 }"
    )
    answer = cbo_json("suggest", log, "--problem", written(tmp_path / "p.toml", text), *UCB)
    means = np.array(
        [[o["outcomes"][name]["mean"] for name in ("y", "cost", "pH")] for o in answer["pareto"]]
    )
    merits = np.column_stack([means[:, 0], -means[:, 1], -abs(means[:, 2] - 1)])
    assert len(merits) > 5 and (merits[:, None] >= merits).all(2).sum() == len(merits)
    assert answer["best"] == answer["pareto"][0] and means[0, 0] == means[:, 0].max() > 0.97
    assert means[:, 0].min() >= 0.2 and merits[:, 2].max() > -0.05
    assert answer["objectives"]["pH"] == {"goal": "match", "value": 1}


def test_a_value_is_matched_by_keyword_and_by_flag(tmp_path):
    rows = [{"x": x, "y": 10 * x} for x in range(11)]
    study = Study(rows, target="y", goal="match", value=73, knobs={"x": (0, 10)}, designed=True, policy="ucb")
    assert study.best().setting["x"] == pytest.approx(7.3, abs=0.2)
    log = written(tmp_path / "log.csv", "x,y\n" + "".join(f"{row['x']},{row['y']}\n" for row in rows))
    result = cbo("suggest", log, "--target", "y", "--match", 73, "--knob", "x=0:10", "--designed", *UCB)
    assert "Goal: match y = 73." in result.stdout and "Best measured: 70 " in result.stdout
    with pytest.raises(InputError, match="needs a finite `value`"):
        Study(rows, target="y", goal="match", knobs=["x"])


def test_candidates_are_read_like_a_log_from_beside_the_problem(tmp_path):
    (folder := tmp_path / "plan").mkdir()
    written(folder / "allowed.csv", "Dose;salt;price\n0,123456789;nacl;3\n0,5;KCl;4\n7;KCl;4\n0,5;LiF;9\n")
    text = PLAIN + 'candidates = "allowed.csv"\n'
    knobs = '[knobs]\ndose = [0, 1]\nsalt = { choices = ["NaCl", "KCl"] }\nheat = { choices = [20] }'
    study = Study((), written(folder / "p.toml", text + knobs), policy="ucb")
    assert sorted((o.setting["dose"], o.setting["salt"]) for o in study.ask(2)) == [
        (0.123456789, "NaCl"),
        (0.5, "KCl"),
    ]
    for words in ("Left out 'price'", "no column for 'heat'", "include 2 of 4"):
        assert any(words in warning for warning in study.warnings)
    assert read_problem(written(folder / "p.toml", 'ignore = ["price"]\n' + text)).knob_names == (
        "Dose",
        "salt",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('candidates = "gone.csv"\n[knobs]\na = [0, 1]', "gone.csv"),
        ('candidates = "log.csv"\n[knobs]\nb = [0, 1]', "holds no candidates"),
        ('constraints = "a <= 1"\n[knobs]\na = [0, 1]', "`constraints` must be a list"),
        ('[knobs]\na = [0, 1]\nconstraints = ["a <= 1"]', "Move it above"),
        ("[knobs]\na = [0, 1]\nexclude = [{ a = 1 }]", "Move it above"),
        ("exclude = [{ a = true }]\n[knobs]\na = [0, 1]", "In `exclude`, 'a' must be"),
        ('[knobs]\na = [0, 1]\n[objectives]\nz = "max"', "Objective 'z'"),
        ('[knobs]\na = [0, 1]\n[objectives]\nz = "minimize"', "no column 'z'"),
        (
            'constraints = ["a >= 0.7", "a <= 0.9", "2 * a <= 1"]\n[knobs]\na = [0, 1]',
            '"a >= 0.7"; and the constraint "2 * a <= 1"',
        ),
    ],
)
def test_a_faulty_problem_is_exit_2_and_leaves_the_log_alone(tmp_path, text, message):
    log = written(tmp_path / "log.csv", "a,y\n0.1,2\n")
    result = cbo("suggest", log, "--problem", written(tmp_path / "p.toml", PLAIN + text), "--append", *UCB)
    assert (result.code, log.read_text()) == (2, "a,y\n0.1,2\n")
    assert message in result.stderr


def test_pending_rows_can_be_the_candidates(tmp_path):
    settings = [(a, b) for a, b in product(range(8), range(8)) if a + b <= 9]
    lines = [f"{a},{b},{a + b if at % 6 == 0 else 'PENDING'}" for at, (a, b) in enumerate(settings)]
    log = written(tmp_path / "log.csv", text := "\n".join(["a,b,y", *lines, ""]))
    flags = ("suggest", log, "--target", "y", "--maximize", "--designed", *UCB, "--batch", 3)
    assert any("--pending-as-candidates" in warning for warning in cbo_json(*flags)["warnings"])

    answer = cbo_json(*flags, "--pending-as-candidates", "--append")
    assert log.read_text() == text
    assert sum(answer["rows"].values()) == len(lines)
    assert not any("--pending-as-candidates" in warning for warning in answer["warnings"])
    for option in answer["suggestions"]:
        assert text.splitlines()[option["row"] - 1] == "{a:g},{b:g},PENDING".format(**option["set"])
    assert tuple(answer["best"]["set"].values()) in settings


SYSTEM = """
target = "y"
goal = "match"
value = 1.5
constraints = ["a + b <= 1.2"]
exclude = [{ a = 0.5 }]
candidates = "allowed.csv"
[knobs]
a = { range = [0, 1], step = 0.25, per_batch = 1 }
b = [0, 1]
[objectives]
cost = "minimize"
[equations]
a = "uniform(0, 1)"
b = "uniform(0, 1)"
cost = "a + 2 * b"
y = "a + b + normal(0, 0.1)"
"""


def test_a_system_is_optimised_within_its_rules_and_is_no_system_to_train_on(tmp_path):
    written(tmp_path / "allowed.csv", "a\n0.25\n0.5\n0.75\n")
    file = written(tmp_path / "s.toml", SYSTEM)
    system = read_system(str(file))
    assert system_from_toml(system_to_toml(system)) == system
    answer = cbo_json("optimize", "--system", file, "--observations", 30, "--trials", 3, *UCB)
    for option in (*answer["trials"], *answer["pareto"], answer["best"]):
        assert not list(broken(system.problem, option["set"], [{"a": 0.25}, {"a": 0.75}]))
    refused = cbo("train", "--system", file, "--out", tmp_path / "run")
    assert refused.code == 2 and "cannot use a system with [objectives]" in refused.stderr


def test_impossible_rules_cost_no_call_of_the_simulator(tmp_path):
    simulator = written(tmp_path / "sim.py", "def run(setting):\n    raise SystemExit('called')\n")
    file = written(
        tmp_path / "p.toml", 'target = "y"\ngoal = "maximize"\nconstraints = ["a >= 2"]\n[knobs]\na = [0, 1]'
    )
    result = cbo("optimize", "--simulator", f"{simulator}:run", "--problem", file, *UCB)
    assert result.code == 2 and "a >= 2" in result.stderr


def test_init_drafts_the_steps_that_were_kept_and_hints_that_work(tmp_path):
    generator = np.random.default_rng(0)
    columns = [
        30 + 5 * generator.integers(0, 17, 40),
        generator.integers(2, 30, 40) / 4,
        generator.uniform(0, 9, 40).round(2),
    ]
    lines = [
        f"{heat},{time},{dose},{'pq'[heat % 2]},{at * 7 % 11}.5"
        for at, (heat, time, dose) in enumerate(zip(*columns, strict=True))
    ]
    log, out = (
        written(tmp_path / "log.csv", "\n".join(["heat (C),time,dose,salt,y", *lines])),
        tmp_path / "p.toml",
    )
    knobs = [f"--knob={name}" for name in ("heat (C)", "time", "dose", "salt")]
    text = cbo_json("init", log, "--target", "y", "--match", 5, "--designed", *knobs, "--out", out)["text"]
    problem = read_problem(out)
    assert {knob.name: knob.step for knob in problem.knobs} == {
        "heat (C)": 5,
        "time": 0.25,
        "dose": None,
        "salt": None,
    }
    assert (problem.goal, problem.value) == ("match", 5)
    hinted = read_problem(written(out, re.sub(r"(?m)^# (constraints|exclude)", r"\1", text)))
    assert len(hinted.constraints) == len(hinted.exclude) == 1
