"""`cbo init`."""

import re
import tomllib

import pytest

from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import load_log
from cbo_cli.problems.problem_file import read_problem
from core.problem import Bound, Knob, Mixture, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.logs import CLEAN, column, saved
from tests.support.workbooks import written

BLENDS = "id,oil (%),water (%),loss,date\n" + "".join(
    f"{at},{oil},{100 - oil},{oil / 7},2024-01-0{at}\n" for at, oil in enumerate((10, 25, 40, 55, 70, 90), 1)
)


def test_a_draft_notices_mixtures_steps_and_bookkeeping(tmp_path):
    out = tmp_path / "problem.toml"
    flags = ("--target", "loss", "--minimize", "--designed", "--knob", "oil (%)", "--knob", "water (%)")
    document = cbo_json("init", saved(tmp_path, BLENDS), "--out", out, *flags)
    knobs = (Knob("oil (%)", 10, 90, step=5), Knob("water (%)", 10, 90, step=5))
    mixtures = (Mixture(("oil (%)", "water (%)"), 100),)
    expected = Problem(
        "loss", "minimize", knobs, designed=True, ignore=("id",), order="date", mixtures=mixtures
    )
    assert read_problem(out) == expected
    assert document["text"] == out.read_text()
    assert sum("Guessed" in warning for warning in document["warnings"]) == 2 and not document["to_fill_in"]


def test_what_a_log_cannot_show_must_be_filled_in(tmp_path):
    rows = [f"{1 + at // 4},{at * 7 % 10},90,toluene,{at * 5 % 7}.5,{40 + at * at % 11}" for at in range(12)]
    log = saved(tmp_path, "\n".join(["Round,pool,temp,solvent,Expected ms,p95_ms", *rows]))
    out = tmp_path / "problem.toml"
    assert cbo_json("init", log, "--out", out)["to_fill_in"] == ["target", "goal", "designed", "knobs"]
    assert '# solvent = { choices = ["toluene", ...] }' in out.read_text()
    steps = [
        ("`designed` must be true or false", 'designed = "?"', "designed = true"),
        ("`target` is missing", "# target =", "target ="),
        ("The goal must be", 'goal = "?"', 'goal = "minimize"'),
        ("no knobs", "# pool =", "pool ="),
    ]
    for message, old, new in steps:
        result = cbo("suggest", log, "--problem", out)
        assert result.code == 2 and message in result.stderr
        out.write_text(out.read_text().replace(old, new))
    out.write_text(out.read_text().replace("# temp = [LOW, HIGH]", "temp = [60, 120]"))
    knobs = (Knob("pool", 0, 9), Knob("temp", 60, 120))
    assert load_log(log, read_problem(out)).problem == Problem("p95_ms", "minimize", knobs, designed=True)


def test_it_passes_the_sheet_on(tmp_path):
    log = written(tmp_path / "log.xlsx", [["x", "Y"], [1, 2], [3, 5]])
    assert "--sheet Runs" in cbo("init", log, "--out", tmp_path / "p.toml", "--sheet", "Runs").stdout


def test_flags_replace_the_guesses(tmp_path):
    out = tmp_path / "problem.toml"
    flags = ("--target", "loss", "--maximize", "--knob", "oil (%)=0:100", "--no-designed")
    document = cbo_json("init", saved(tmp_path, BLENDS), "--out", out, *flags)
    assert read_problem(out) == Problem(
        "loss",
        "maximize",
        (Knob("oil (%)", 0, 100),),
        ignore=("id",),
        order="date",
        bounds=(Bound("water (%)", 0, 100),),
    )
    guessed = [warning.split()[-1] for warning in document["warnings"] if "Guessed" in warning]
    assert guessed == ["`order`.", "[bounds]."]


def test_knobs_are_what_was_set_and_the_commented_options_are_valid(tmp_path):
    log, out = saved(tmp_path, CLEAN), tmp_path / "problem.toml"
    assert "cbo suggest" in cbo("init", log, "--out", out, "--target", "Y", "--maximize").stdout
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", out.read_text(encoding="utf-8"))
    problem = load_log(log, read_problem(saved(tmp_path, text, "full.toml"))).problem
    assert set(problem.knob_names) == {"temp", "solvent"} and not problem.designed
    assert problem.limits and problem.required and problem.forbidden and problem.max_set_size
    assert problem.confounded == problem.required


def test_it_never_overwrites(tmp_path):
    out = saved(tmp_path, "mine", "problem.toml")
    result = cbo("init", saved(tmp_path, CLEAN), "--out", out)
    assert (result.code, out.read_text()) == (2, "mine") and "--out" in result.stderr


@pytest.mark.parametrize(
    ("content", "flags"), [("a,b\n", ()), ("a,b\nx,y\n", ()), (CLEAN, ("--maximize", "--minimize"))]
)
def test_bad_input_writes_nothing(tmp_path, content, flags):
    log = saved(tmp_path, content)
    assert cbo("init", log, "--out", tmp_path / "problem.toml", *flags).code == 2
    assert list(tmp_path.iterdir()) == [log]


def test_public_logs_are_drafted_without_a_knob_or_a_goal(shared_data, tmp_path):
    for path in [*(shared_data / "lab_logs").glob("*.csv"), shared_data / "petshop/latency.csv"]:
        draft = tomllib.loads(cbo_json("init", path, "--out", tmp_path / path.stem)["text"])
        assert (draft["knobs"], draft["goal"], draft["designed"]) == ({}, "?", "?")


def drafted(tmp_path, header, *cells):
    """The problem for a log of varying numbers, whose last column may hold other `cells`."""
    rows = [[str(at + place / 8) for place in range(header.count(",") + 1)] for at in (3, 1, 2)]
    for row, cell in zip(rows, cells, strict=False):
        row[-1] = cell
    log = saved(tmp_path, "\n".join([header, *map(",".join, rows)]))
    return guess_problem(log, None, None, (), None).log.problem


@pytest.mark.parametrize(
    ("target", "spread"),
    [
        ("Haze_NTU", "Haze_Error"),
        ("yield", "yield_sd"),
        ("Yield", "YieldSD"),
        ("size (nm)", "size CI95"),
        ("titre", "S.D."),
        ("titre", "+/-"),
        ("score", "score std. dev."),
        ("mean", "err"),
    ],
)
def test_an_error_or_spread_is_neither_target_nor_knob(tmp_path, target, spread):
    problem = drafted(tmp_path, f"x,{target},{spread}")
    assert (problem.target, problem.knob_names, problem.ignore) == (target, ("x",), (spread,))


@pytest.mark.parametrize(
    ("variable", "error"),
    [
        ("yield", "yield_sem"),
        ("Yield", "YieldSE"),
        ("yield (%)", "yield ±"),
        ("mean titre [g/L]", "titre std. error"),
        ("mean", "standard error of the mean"),
    ],
)
def test_a_standard_error_is_drafted(tmp_path, variable, error):
    problem = drafted(tmp_path, f"x,{variable},{error}")
    assert (problem.errors, problem.knob_names, problem.ignore) == (((variable, error),), ("x",), ())


def test_a_spread_that_may_be_no_standard_error_is_only_offered(tmp_path):
    log = saved(tmp_path, "x,purity,purity SE,y,y_sd\n1,90,0.4,3,0.2\n2,95,0.6,5,0.1\n4,91,0.5,2,0.4\n")
    out = tmp_path / "problem.toml"
    cbo_json("init", log, "--out", out, "--target", "y", "--maximize", "--designed", "--knob", "x")
    assert read_problem(out).errors == (("purity", "purity SE"),)
    out.write_text(out.read_text().replace('# y = "y_sd"', 'y = "y_sd"'))
    history = load_log(log, read_problem(out)).history
    assert history.names == ("purity", "x", "y") and history.errors[0].tolist() == [0.4, 0, 0.2]


@pytest.mark.parametrize("header", ["depth,error", "depth,train error,test error", "Cu,Se,sigma"])
def test_an_error_of_no_other_column_is_a_result(tmp_path, header):
    problem = drafted(tmp_path, header)
    assert (problem.target, problem.ignore) == (header.split(",")[-1], ())


@pytest.mark.parametrize(
    ("header", "target"), [("x,z,stable", "stable"), ("x,z,checked", "z"), ("x,yield,success", "yield")]
)
def test_yes_or_no_is_the_target_if_named_like_one(tmp_path, header, target):
    assert drafted(tmp_path, header, "TRUE", "FALSE", "TRUE").target == target


def test_public_formulations(shared_data):
    path = shared_data / "awkward_logs/formulations.csv"
    assert guess_problem(path, None, None, (), None).log.problem.target == "Turbidity_NTU"
    stability = column(guess_problem(path, "Stability_Test", "maximize", (), None).log, "Stability_Test")
    assert (set(stability), sum(stability)) == ({0, 1}, path.read_text(encoding="utf-8").count("TRUE"))
