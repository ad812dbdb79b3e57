"""`cbo window` and `--aim window`, on a process whose truth is known."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import ndtr

from cbo_cli import Study
from core.problem import Knob, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, refusal, suggest_command

KNOBS = 'x = [0, 10]\n"[s]" = { choices = ["p", "q"] }'


def expected(x, label, lot):
    return 10 * x - 200 * (label == "q") - 15 * (lot == "B")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Lot B gives less than A, which came last. Runs fail from x = 9 on."""
    rng, rows = np.random.default_rng(0), []
    for at, x in enumerate(rng.permutation(np.linspace(0, 10, 64)).round(2).tolist()):
        label, lot = "pppq"[at % 4], "BA"[at // 4 % 2]
        y = round(expected(x, label, lot) + rng.normal(0, 2), 2)
        rows.append({"x": x, "[s]": label, "lot": lot, "y": "FAILED" if x > 9 else y})
    text = problem_text(KNOBS, 'designed = true\ncontext = ["lot"]')
    return suggest_command(tmp_path_factory.mktemp("window"), rows, text)[1:]


@pytest.fixture(scope="module")
def study(files):
    return Study(files[0], files[2])


def test_the_window_holds_in_every_lot_and_stops_short_of_the_failures(files):
    answer = cbo_json("window", *files, "--at-least", 30, "--all-contexts")
    low, high = answer["window"]["x"]
    assert answer["window"]["[s]"] == ["p"] and low < answer["set"]["x"] < high
    assert ndtr((expected(low, "p", "B") - 30) / 2) > 0.85 and low < 5.5 and 7 < high < 9
    assert answer["chance"] >= 0.9 and answer["contexts"] == [{"lot": "A"}, {"lot": "B"}]
    assert [edge["cause"] for edge in answer["edges"]] == ["specification", "failures", "specification"]


def test_it_agrees_with_predict(study):
    window = study.window(at_least=30)
    low, high = window.ranges["x"]
    assert 3 < low < 4 and window.option == study.predict([window.option.setting])[0]
    settings = [{"x": x, "[s]": "p"} for x in np.linspace(low, high, 20).tolist()]
    assert min(study.chances(settings, at_least=30)) == pytest.approx(window.chance, abs=1e-3)
    (option,) = study.predict(settings[:1])
    (chance,) = study.chances(settings[:1], at_least=option.single_run[0], at_most=option.single_run[1])
    assert chance == pytest.approx(0.9 * option.success, abs=0.015)


def test_no_window_is_a_failed_check(files, tmp_path):
    result = cbo("window", *files, "--at-least", 999, "--junit", tmp_path / "out.xml")
    assert result.code == 1 and "The best chance on offer is 0%" in result.stdout
    assert "[s] = p" in result.stdout
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("failures") == "1"


def test_an_empty_log_has_no_window_and_gets_a_first_design(files):
    study = Study((), files[2])
    assert study.window(at_least=1).ranges is None
    assert len(study.ask(3, aim="window", at_least=1)) == 3


def test_optimize_ends_with_the_window(tmp_path):
    (tmp_path / "system.toml").write_text(
        problem_text("x = [0, 1]", tables='[equations]\nx = "0"\ny = "normal(x, 0.02)"')
    )
    flags = "--system", tmp_path / "system.toml", "--trials", 12, "--aim", "window", "--at-least", 0.5
    low, high = cbo_json("optimize", *flags)["operating_window"]["window"]["x"]
    assert 0.52 < low < 0.65 and high == 1


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("window", (), "give --at-least V"),
        ("window", ("--at-least", 2, "--at-most", 1), "is above --at-most"),
        ("window", ("--at-least", "nan"), "finite"),
        ("window", ("--at-least", 1, "--chance", 90), "below 1"),
        ("window", ("--at-least", 1, "--all-contexts", "--context", "lot=A"), "fixes all"),
        ("suggest", ("--aim", "window"), "give --at-least V"),
        ("suggest", ("--at-least", 1), "go with --aim window"),
    ],
)
def test_bad_flags(files, command, flags, message):
    assert message in " ".join(refusal(command, *files, *flags).split())


def lots(**reaches):
    """Return a study in which y is 50 throughout, and each lot was run from x = 0 up to its reach."""
    rng = np.random.default_rng(1)
    rows = [
        {"x": x, "lot": lot, "y": 50 + rng.normal()}
        for lot, (reach, count) in reaches.items()
        for x in rng.permutation(np.linspace(0, reach, count)).tolist()
    ]
    return rows, Problem("y", "maximize", (Knob("x", 0, 10),), designed=True, context=("lot",))


def test_it_stops_where_the_runs_of_a_lot_clearly_do_but_a_small_block_borrows_its_reach():
    study = Study(*lots(A=(10, 30), B=(4, 15), C=(6, 2)))
    reach = {lot: study.window(at_least=40, context={"lot": lot}).ranges["x"][1] for lot in "ABC"}
    assert reach == pytest.approx({"A": 10, "B": 4, "C": 10}, abs=0.05)
    assert study.window(at_least=40, all_contexts=True).ranges["x"][1] == pytest.approx(4, abs=0.05)


def test_a_lot_in_which_every_run_failed_is_one_of_all_the_contexts():
    rows, problem = lots(B=(10, 10), A=(10, 20))
    study = Study([row | {"y": "FAILED"} if row["lot"] == "B" else row for row in rows], problem)
    window = study.window(at_least=40, all_contexts=True)
    assert ({context["lot"] for context in window.contexts}, window.ranges) == ({"A", "B"}, None)


@pytest.mark.parametrize(("count", "found"), [(2, False), (3, False), (8, True)])
def test_too_few_rows_to_show_the_noise_support_no_window(count, found):
    assert (Study(*lots(A=(10, count))).window(at_least=30).ranges is not None) == found


def test_a_lot_that_only_a_related_log_has_is_not_called_new():
    (rows, problem), (earlier, _) = lots(A=(10, 8)), lots(B=(10, 9))
    study = Study(rows, problem, related={"March": earlier}, context={"lot": "B"})
    study.best()
    said = " ".join(study.warnings)
    assert "Only March has lot = B" in said and "is new" not in said


def test_a_related_log_informs_the_forecast_but_does_not_widen_the_window():
    rows, problem = lots(A=(10, 8))
    simulated = [{"x": x / 4, "lot": "A", "y": 50 + x / 1000} for x in range(40)]
    study = Study(rows, problem, related=[simulated])
    window, alone = study.window(at_least=45), Study(rows, problem).window(at_least=45)
    assert (window.ranges, window.chance) == (alone.ranges, alone.chance)
    assert window.option.target == study.predict([window.option.setting])[0].target
