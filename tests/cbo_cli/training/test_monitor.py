"""A run says how it is going: held-out scores, TensorBoard, and alarms."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cbo_cli.training import monitor
from tests.support.cli import cbo, cbo_json
from tests.support.runs import STEPS, metrics_of, train_arguments
from validation.health import alarms_in

HEALTHY = {
    "entropy": 1.5,
    "kl": 0.0,
    "kl_after": 0.01,
    "grad_norm": 1.0,
    "share_parent": 1.0,
    "spread_parent": 0.3,
}


def test_the_held_out_scores_fall_to_those_of_the_closing_table(unbroken):
    folder, document = unbroken
    judged = [row for row in metrics_of(folder) if "held_out_parent_brier" in row]
    assert [row["step"] for row in judged] == [1, 50, STEPS]
    assert judged[-1]["held_out_regret_during"] < judged[0]["held_out_regret_during"] / 2
    for score in ("regret_during", "final_regret", "parent_brier", "brier_during"):
        assert judged[-1][f"held_out_{score}"] == pytest.approx(document["evaluation"][score]["trained"])
    assert document["alarms"] == []


def test_tensorboard_reads_each_step_once_and_changes_no_result(interrupted, unbroken):
    for _ in range(2):
        cbo_json(*train_arguments(interrupted, "--resume", "--tensorboard"))
    rows, events = metrics_of(interrupted), EventAccumulator(str(interrupted)).Reload()
    assert rows == metrics_of(unbroken[0])
    for tag, key in {"entropy": "entropy", "held_out/regret_during": "held_out_regret_during"}.items():
        seen, logged = events.Scalars(tag), [row for row in rows if key in row]
        assert [event.step for event in seen] == [row["step"] for row in logged]
        assert [event.value for event in seen] == pytest.approx([row[key] for row in logged])


def test_tensorboard_without_its_extra_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "find_spec", lambda _: None)
    result = cbo(*train_arguments(tmp_path / "run", "--tensorboard"))
    assert (result.code, "`tensorboard` extra" in result.stderr) == (2, True)
    assert not any(tmp_path.iterdir())


def test_a_wrecked_run_fails_with_the_same_alarms_when_it_is_resumed(tmp_path):
    flags = ("--learning-rate", 1, "--entropy", 0, "--steps", 20, "--require-improvement", "--json")
    first, again = (cbo(*train_arguments(tmp_path / "run", *flags, *more)) for more in ((), ("--resume",)))
    assert (first.code, again.code) == (1, 1)
    alarms = first.json["alarms"]
    assert {alarm["kind"] for alarm in alarms} >= {"collapsed_entropy", "exploding_kl", "dead_gradients"}
    assert all(f"step {a['step']}" in a["message"] and a["message"] in again.json["warnings"] for a in alarms)
    assert again.json["alarms"] == alarms


@pytest.mark.parametrize(
    ("change", "steps", "found"),
    [
        ({"entropy": 0.01}, 4, []),
        ({"entropy": 0.01}, 5, [("collapsed_entropy", 6)]),
        ({"spread_parent": 0.0}, 5, [("collapsed_entropy", 6)]),
        ({"kl_after": 1593.0}, 1, [("exploding_kl", 10)]),
        ({"grad_norm": 0.0}, 5, [("dead_gradients", 6)]),
        ({"share_parent": 0.0}, 5, [("dead_gradients", 6)]),
        ({"kl_after": None}, 5, []),
    ],
)
def test_an_alarm_names_the_step_where_the_sign_began(change, steps, found):
    rows = [HEALTHY | {"step": step} | (change if step > 10 - steps else {}) for step in range(1, 11)]
    assert [(alarm.kind, alarm.step) for alarm in alarms_in(rows)] == found
