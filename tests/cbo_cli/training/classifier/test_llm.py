"""The llm classifier, through the real OpenAI client, against a server on 127.0.0.1."""

import json
import re
import shutil
import threading

import numpy as np
import pytest
from pytest import approx

from cbo_cli.training.classifier.llm import AnswerCache, classifying_step
from cbo_cli.training.config_file import Recipe, config_to_toml
from core.errors import InputError, RunError
from core.learning.config import Safeguards
from tests.support.chat_server import by_first_knob, chat_server, completion
from tests.support.cli import cbo
from tests.support.learning import SMALL, same_leaves, small, small_course, trained
from tests.support.paths import ROOT

pytest.importorskip("openai", reason="the llm extra is not installed")

KEY = "sk-test-0123456789"


@pytest.fixture
def server(monkeypatch, tmp_path):
    with chat_server() as running:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("cbo_cli.training.classifier.llm.cache_directory", lambda: tmp_path / "cache")
        yield running


def settings(server, **changes):
    return small(algorithm="grpo_weighted_add", classifier="llm", classifier_url=server.url, **changes)


def train(server, steps=1, model="sorter", **safeguards):
    config, warnings = settings(server, classifier_model=model), []
    with classifying_step(Recipe(config, (), Safeguards(**safeguards)), 1, warnings.append) as step:
        return *trained(config, steps, step=step), warnings


def test_good_replies_label_the_batch(server):
    state, rows, batch, warnings = train(server)
    first_knobs = np.take_along_axis(np.asarray(batch.states.sets).argmax(-1), np.asarray(batch.actions), 1)
    labels = batch.approaches
    assert np.array_equal(
        labels[:, None] == labels[..., None], first_knobs[:, None] == first_knobs[..., None]
    )
    assert rows[0]["approaches"] == approx(np.mean([len(set(group)) for group in first_knobs]))
    assert (rows[0]["classifier_failures"], warnings) == (0, [])
    assert not same_leaves(state.carry.learner.params, trained(SMALL, 1)[0].carry.learner.params)


def test_requests_are_batched_and_hold_only_positions_and_levels(server):
    train(server)
    assert len(server.requests) == 2
    for request in server.requests:
        assert (request["path"], request["key"], request["model"]) == (
            "/v1/chat/completions",
            f"Bearer {KEY}",
            "sorter",
        )
        groups = json.loads(request["messages"][-1]["content"])
        assert len(groups) == 8
        assert all(re.fullmatch(r"(x\d=[+-][01]\.\d ?)+", text) for group in groups for text in group)


def labelled(label):
    return lambda groups: completion(json.dumps({"groups": [[label] * len(group) for group in groups]}))


FAULTS = {
    "401": (
        lambda _: (401, json.dumps({"error": {"message": f"Wrong key {KEY}"}})),
        "401; check OPENAI_API_KEY",
    ),
    "429": (lambda _: (429, '{"error": {"code": "insufficient_quota"}}'), "429; check your quota"),
    "500": (lambda _: (500, "oops"), "500"),
    "a group short": (lambda groups: by_first_knob(groups[1:]), "one label for each"),
    "a label short": (lambda groups: by_first_knob([group[1:] for group in groups]), "one label for each"),
    "prose": (lambda _: completion("Sure! Here are the groups."), "not JSON"),
    "cut off": (lambda _: completion('{"groups": [[0, 1'), "not JSON"),
    "another shape": (lambda _: completion("[0, 1]"), "no list of groups"),
    "text labels": (labelled("0"), "whole numbers"),
    "boolean labels": (labelled(True), "whole numbers"),
    "empty content": (lambda _: completion(""), "no answer"),
    "null content": (lambda _: completion(None), "no answer"),
    "no choices": (lambda _: (200, '{"choices": []}'), "no answer"),
    "empty body": (lambda _: (200, ""), "not JSON"),
}


@pytest.mark.parametrize(("answer", "reason"), FAULTS.values(), ids=FAULTS)
def test_a_failed_batch_uses_plain_grpo_and_is_counted(server, tmp_path, answer, reason):
    server.answer = answer
    _, rows, _, warnings = train(server, 2)
    for row, plain in zip(rows, trained(SMALL, 2)[1], strict=True):
        assert (row["loss"], row["grad_norm"]) == approx((plain["loss"], plain["grad_norm"]), abs=1e-4)
    assert [row["classifier_failures"] for row in rows] == [1, 2]
    assert reason in warnings[0]
    assert KEY not in str(warnings)
    assert len(server.requests) <= 4
    assert not (tmp_path / "cache").exists()


def test_a_rate_limit_and_a_refused_format_cost_no_batch(server):
    server.refused_formats, replies = ["json_object"], [(429, "{}", ("Retry-After", "0"))] * 3
    server.answer = lambda groups: replies.pop() if replies else by_first_knob(groups)
    _, rows, _, warnings = train(server, strict_classifier=True)
    assert rows[0]["classifier_failures"] == 0
    assert ("limiting requests" in str(warnings), "json_schema" in str(warnings)) == (True, True)


def test_a_silent_server_times_out(server):
    released = threading.Event()
    server.answer = lambda groups: released.wait(60) and by_first_knob(groups)
    try:
        with pytest.raises(RunError, match="timed out"):
            train(server, classifier_timeout=0.05, strict_classifier=True)
    finally:
        released.set()


def test_answers_are_cached_by_model_and_a_damaged_one_is_asked_again(server, tmp_path):
    first = train(server)[0]
    assert same_leaves(train(server)[0], first)
    assert len(server.requests) == 2
    next((tmp_path / "cache" / "classifier").iterdir()).write_text('{"groups": [')
    state, _, _, warnings = train(server)
    assert (len(server.requests), len(warnings), same_leaves(state, first)) == (3, 1, True)
    train(server, model="another")
    assert len(server.requests) == 5


def test_an_unwritable_cache_warns(server, tmp_path):
    (tmp_path / "cache").write_text("a file")
    _, rows, _, warnings = train(server)
    assert rows[0]["classifier_failures"] == 0
    assert "CBO_CACHE_DIR" in warnings[0]


def test_a_cached_answer_of_version_1_is_read(tmp_path):
    cache, groups = AnswerCache(tmp_path, ("url", "model"), pytest.fail), [["x0=+0.5", "x0=+0.6", "x1=-0.2"]]
    shutil.copy(ROOT / "tests" / "fixtures" / "classifier-answer-v1.json", cache.path(groups))
    assert cache.load(groups) == [[0, 0, 1]]


def test_nothing_trains_with_it_unasked(server):
    with pytest.raises(InputError, match="Only `cbo train`"):
        trained(settings(server), 1, step=None)


@pytest.fixture
def command(server, tmp_path, monkeypatch):
    """`cbo train` on the course whose step is already compiled."""
    monkeypatch.setattr(Recipe, "course", lambda _: small_course())
    (tmp_path / "config.toml").write_text(config_to_toml(settings(server, steps=5)))
    usual = ("--config", tmp_path / "config.toml", "--unseen", 32, "--checkpoint-every", 2, "--json")
    return lambda out, *flags: cbo("train", "--out", tmp_path / out, *usual, *flags)


@pytest.mark.parametrize("key", [None, " ", "sk-\nbroken"])
def test_a_missing_key_is_refused_before_training(command, server, tmp_path, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key) if key else monkeypatch.delenv("OPENAI_API_KEY")
    result = command("run")
    assert (result.code, server.requests, (tmp_path / "run").exists()) == (2, [], False)
    assert "OPENAI_API_KEY" in result.stderr
    assert "broken" not in result.stderr


@pytest.mark.parametrize("form", ["http://me:secret@{}/v1", "http://{}/v1?key=secret", "{}/v1"])
def test_a_url_that_is_malformed_or_holds_a_secret_is_refused(command, server, tmp_path, form):
    result = command("run", "--classifier-url", form.format(f"127.0.0.1:{server.server_port}"))
    assert (result.code, server.requests, (tmp_path / "run").exists()) == (2, [], False)
    assert "secret" not in result.stderr


def failing_after(server, requests):
    return lambda groups: (500, KEY) if len(server.requests) > requests else by_first_knob(groups)


def test_training_goes_on_past_failures_and_stores_no_key(command, server, tmp_path):
    server.answer = failing_after(server, 6)
    result = command("run")
    assert (result.code, result.json["classifier_failures"]) == (0, 2)
    assert any("2 of 5 batches" in warning for warning in result.json["warnings"])
    rows = list(map(json.loads, (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()))
    assert [(row["classifier_failures"], row["approaches"] is None) for row in rows[2:]] == [
        (0, False),
        (1, True),
        (2, True),
    ]
    assert KEY not in result.stdout + result.stderr
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_strict_run_stops_and_then_resumes_exactly(command, server, tmp_path):
    server.answer = failing_after(server, 6)
    stopped = command("broken", "--strict-classifier")
    assert (stopped.code, "answered 500" in stopped.stderr) == (1, True)
    # The model has changed its mind, so step 3, which is after the checkpoint, must come from the cache.
    server.answer, third = labelled(0), (tmp_path / "broken" / "metrics.jsonl").read_text().splitlines()[2]
    assert command("broken", "--resume").json["resumed_from"] == 2
    assert command("whole").code == 0
    broken, whole = ((tmp_path / name / "metrics.jsonl").read_text() for name in ("broken", "whole"))
    assert broken == whole
    assert broken.splitlines()[2] == third
