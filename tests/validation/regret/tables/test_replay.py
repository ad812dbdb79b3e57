import itertools

import numpy as np
import pytest

from core.errors import RunError
from tests.support.measured_tables import BASES, GOALS, KNOBS, InOrder, columns, task
from validation.regret.tables.protocol import TableTask, build_table
from validation.regret.tables.replay import Visibility, replay


def shown(kind, seed=0, lots=4, **visibility):
    method = InOrder()
    replay(task(kind, lots=lots), method, Visibility(**visibility), seed, itertools.count().__next__)
    return method


def test_repeated_settings_are_averaged():
    table = build_table("t", ["x"], (("y", "maximize"),), {"x": [2.0, 1.0, 2.0], "y": [1.0, 7.0, 4.0]})
    assert [dict(row) for row in table.rows] == [{"x": 1, "y": 7}, {"x": 2, "y": 2.5}]


def test_six_rows_come_first_and_then_twelve_batches_of_two():
    rounds = shown("target").shown
    assert [len(rows) for rows in rounds] == list(range(6, 30, 2))
    assert rounds[0] == shown("target").shown[0] != shown("target", seed=1).shown[0]


@pytest.mark.parametrize(
    ("kind", "all_columns", "measured"),
    [
        ("target", False, {"loss"}),
        ("pareto", False, {"loss", "purity"}),
        ("target", True, {"loss", "purity", "colour"}),
    ],
)
def test_a_method_sees_only_what_it_should(kind, all_columns, measured):
    method = shown(kind, all_columns=all_columns)
    assert {frozenset(row) for row in method.problem.candidates} == {frozenset({"lot", "base", "heat"})}
    assert set(method.shown[-1][27]) == {"lot", "base", "heat"} | measured


def test_the_labels_take_turns_as_the_new_context():
    for seed, label in ((0, "lot 0"), (3, "lot 3"), (5, "lot 1")):
        problem = shown("context", seed).problem
        assert len(problem.candidates) == 36 and {row["lot"] for row in problem.candidates} == {label}
        assert len(set(problem.earlier)) == 100 and label not in {row["lot"] for row in problem.earlier}
        assert [knob.name for knob in problem.knobs] == ["base", "heat"]


def test_starting_afresh_has_the_same_first_rows_and_no_others():
    informed, afresh = shown("context"), shown("context", knowledge="withheld")
    assert not afresh.problem.earlier and afresh.problem.context is None
    assert [row.remove("lot") for row in informed.shown[0].values()] == list(afresh.shown[0].values())


def settings(rows):
    return [(row["lot"], row["base"], row["heat"]) for row in rows]


def test_a_new_context_starts_with_no_rows_of_its_own_and_a_hundred_of_four_others():
    sources = set()
    for seed in (0, 1, 7):
        method = shown("transfer", seed, lots=7)
        problem, new = method.problem, f"lot {seed % 7}"
        others = frozenset(row["lot"] for row in problem.earlier)
        assert [len(rows) for rows in method.shown] == [0, 2, 4, 6, 8, 10]
        assert {row["lot"] for row in problem.candidates} == {new} and len(set(problem.earlier)) == 100
        assert len(others - {new}) == 4 and set(problem.context.choices) == others | {new}
        sources.add(others)
    assert len(sources) == 3


def test_shuffling_parts_the_earlier_results_from_their_settings():
    true, false = shown("transfer").problem, shown("transfer", knowledge="shuffled").problem
    assert settings(true.earlier) == settings(false.earlier) and true.candidates == false.candidates
    losses = [[row["loss"] for row in problem.earlier] for problem in (true, false)]
    assert sorted(losses[0]) == sorted(losses[1]) and abs(np.corrcoef(losses)[0, 1]) < 0.3


@pytest.mark.parametrize("kind", ["target", "transfer"])
def test_the_array_of_candidates_holds_their_knobs(kind):
    problem = shown(kind).problem
    cells = dict(zip(problem.offered.names, problem.offered.values.T, strict=True))
    assert list(cells) == [knob.name for knob in problem.knobs]
    assert cells["heat"].tolist() == [row["heat"] for row in problem.candidates]
    bases = [problem.offered.levels["base"][int(code)] for code in cells["base"]]
    assert bases == [row["base"] for row in problem.candidates]


def test_descriptors_are_given_withheld_or_dealt_out_among_the_labels():
    def strengths(seed, knowledge):
        (table,) = shown("descriptors", seed, knowledge=knowledge).problem.descriptors
        return dict(zip(table.labels, table.values[:, 0], strict=True))

    assert strengths(0, "given") == BASES
    dealt = [strengths(seed, "shuffled") for seed in range(4)]
    assert all(sorted(each.values()) == [0, 3, 6] for each in dealt) and dealt.count(BASES) < 4
    without, plain = shown("descriptors", knowledge="withheld"), shown("target")
    assert without.problem.descriptors == plain.problem.descriptors == () and without.shown == plain.shown


def test_guesses_come_from_the_best_rows_or_the_worst_for_the_same_half_of_the_knobs():
    # The 8 best of 144 rows have KOH and a loss of at most 1.25. The 8 worst have a loss of at least 20.
    allowed = {
        "guess": {"lot": {"lot 0", "lot 1"}, "base": {"KOH"}, "heat": {6, 7, 8, 9, 10}},
        "bad-guess": {"lot": {f"lot {lot}" for lot in range(4)}, "base": {"DBU", "None"}, "heat": {0, 1}},
    }
    tasks = {kind: task(kind) for kind in allowed}
    for seed in range(12):
        guessed = {
            kind: {knob.name: knob.guess for knob in each.guessed_knobs(seed) if knob.guesses}
            for kind, each in tasks.items()
        }
        assert len(guessed["guess"]) == 2 and set(guessed["guess"]) == set(guessed["bad-guess"])
        assert all(value in allowed[kind][name] for kind in allowed for name, value in guessed[kind].items())
    assert any(knob.guesses for knob in shown("guess").problem.knobs)
    assert not any(knob.guesses for knob in shown("guess", knowledge="withheld").problem.knobs)


def test_a_label_with_few_rows_or_nothing_to_gain_is_never_the_new_context():
    table = {name: list(cells[:-10]) for name, cells in columns(6).items()}  # Lot 5 keeps 26 rows.
    table["loss"][:36] = [1.0] * 36
    built = build_table("toy", KNOBS, GOALS, table, "lot")
    dealt = [TableTask(built, "transfer").deal(seed) for seed in range(8)]
    assert {rows[0]["lot"] for rows, _ in dealt} == {"lot 1", "lot 2", "lot 3", "lot 4"}
    assert {row["lot"] for _, earlier in dealt for row in earlier} == {f"lot {lot}" for lot in range(5)}
    assert (
        TableTask(built, "transfer").objection is None and "only 26" in TableTask(built, "context").objection
    )


@pytest.mark.parametrize("batch", [[0, 7], [7, 7], [7], [7, 144], [7, -1], [7, 8, 9]])
def test_an_illegal_batch_ends_the_run(batch):
    method = InOrder()
    method.choose = lambda *asked: batch
    with pytest.raises(RunError, match=r"2 untried rows .* after \[0, 1, 2, 3, 4, 5\]"):
        replay(task(), method, Visibility(), 0, float)
