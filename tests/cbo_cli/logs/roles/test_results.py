"""Columns that come with the target are no knobs."""

import numpy as np

from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import Flags, load_log
from core.problem import Knob, Problem


def formulations():
    """Haze and its error are measured, and the texture is noted, only if a mixture is stable."""
    rows = []
    for a, b, haze, error, chance in np.random.default_rng(0).random((40, 5)).tolist():
        late = {"haze": haze, "haze_error": error, "texture": "thick" if haze > 0.5 else "thin"}
        stable = chance < a
        rows.append(
            {"a": a, "b": b, "stable": int(stable)} | (late if stable else dict.fromkeys(late, "n/a"))
        )
    return rows


def test_what_is_measured_only_after_a_yes_is_a_result_however_the_problem_is_given():
    late = {"haze", "haze_error", "texture"}
    stated = Problem("stable", "maximize", (Knob("a", 0, 1), Knob("b", 0, 1)))
    for spec in (Flags("stable", "maximize"), Flags("stable", "maximize", ("a", "b")), stated):
        log = load_log(formulations(), spec)
        assert (log.problem.knob_names, set(log.problem.results)) == (("a", "b"), late)
        assert ["almost only where 'stable' is 1" in caution for caution in log.cautions] == [True]
    drafted = guess_problem(formulations(), "stable", "maximize", (), None).log.problem
    assert drafted.knob_names == ("a", "b") and late == {*drafted.results, *drafted.ignore}


def test_naming_it_as_a_knob_overrules_that():
    assert "haze" not in load_log(formulations(), Flags("stable", "maximize", ("haze",))).problem.results


def test_an_error_column_and_one_that_is_blank_with_the_target_are_not_set():
    problem = load_log(formulations(), Flags("haze", "minimize", designed=True)).problem
    assert (problem.knob_names, problem.results) == (("a", "b"), ("haze_error",))


def test_a_notice_that_holds_for_several_columns_is_said_once():
    rows = formulations()
    cells = 3 * sum(not row["stable"] for row in rows)
    notices = [n for n in load_log(rows, Flags("stable", "maximize")).notices if "'n/a'" in n]
    assert notices == [f"In 'haze', 'haze_error', 'texture', read 'n/a' as having no value ({cells} cells)."]
