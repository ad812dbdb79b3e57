"""Rate limits and response formats, through the real OpenAI client, against a server on 127.0.0.1."""

import json
import threading
import time
from email.utils import formatdate

import pytest
from pytest import approx

from cbo_cli.training.classifier import service
from cbo_cli.training.classifier.messages import UnansweredError
from cbo_cli.training.classifier.service import retry_after
from tests.support.chat_server import by_first_knob, chat_server

pytest.importorskip("openai", reason="the llm extra is not installed")

GROUPS, LABELS = [["x0=+0.5", "x0=+0.6", "x1=-0.2"]], [[0, 0, 1]]


@pytest.fixture
def server():
    with chat_server() as running:
        yield running


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(service, "FIRST_WAIT", 0.05)
    with service.Service("sorter", server.url, 20) as opened:
        yield opened


def refuse(server, times, *reply):
    """Answer `reply` so many times, and well after that. Returns the list of the times of arrival."""
    arrivals = []

    def answer(groups):
        arrivals.append(time.monotonic())
        return reply if len(arrivals) <= times else by_first_knob(groups)

    server.answer = answer
    return arrivals


@pytest.mark.parametrize("status", [429, 503])
def test_a_retry_waits_as_long_as_the_server_asks(server, model, status):
    arrivals = refuse(server, 1, status, "{}", ("Retry-After", "1"))
    assert model.labels(GROUPS) == LABELS
    first, second = arrivals
    assert second - first >= 1
    assert "waits" in model.notices[0]


def test_with_no_time_given_the_waits_double_and_the_retries_end(server, model):
    arrivals = refuse(server, 99, 429, "{}")
    with pytest.raises(UnansweredError, match="429 4 times"):
        model.labels(GROUPS)
    for earlier, later, wait in zip(arrivals[:-1], arrivals[1:], (0.05, 0.1, 0.2), strict=True):
        assert later - earlier >= wait


def test_a_long_pause_is_kept_without_holding_up_training(server, model):
    arrivals = refuse(server, 1, 429, "{}", ("Retry-After", "3600"))
    for _ in range(2):
        with pytest.raises(UnansweredError, match="pause of over 60 s"):
            model.labels(GROUPS)
    assert len(arrivals) == 1


def test_a_spent_quota_is_not_retried(server, model):
    arrivals = refuse(server, 1, 429, json.dumps({"error": {"code": "insufficient_quota"}}))
    with pytest.raises(UnansweredError, match="check your quota"):
        model.labels(GROUPS)
    assert len(arrivals) == 1


def test_a_wait_can_be_cancelled(server, model):
    refuse(server, 1, 429, "{}", ("Retry-After", "50"))
    cancelled = threading.Event()
    threading.Timer(0.2, cancelled.set).start()
    with pytest.raises(UnansweredError, match="cancelled"):
        model.labels(GROUPS, cancelled)


def test_retry_after_is_seconds_or_a_date():
    assert retry_after({"retry-after": formatdate(time.time() + 30, usegmt=True)}) == approx(30, abs=5)
    texts = {"12": 12, "0.5": 0.5, "-3": 0, "Sun, 06 Nov 1994 08:49:37 GMT": 0, "soon": None, "inf": None}
    assert {text: retry_after({"retry-after": text}) for text in texts} == texts
    assert retry_after({}) is None


@pytest.mark.parametrize(
    ("refused", "taken"), [(["json_object"], "json_schema"), (["json_object", "json_schema"], None)]
)
def test_a_server_that_refuses_a_format_is_asked_in_another_from_then_on(server, model, refused, taken):
    server.refused_formats = refused
    assert [model.labels(GROUPS) for _ in range(2)] == [LABELS] * 2
    asked = [request.get("response_format", {}).get("type") for request in server.requests]
    assert asked == [*refused, taken, taken]
    assert "refuses the response_format json_object" in model.notices[0]


def test_a_400_for_another_reason_does_not_change_the_format(server, model):
    refuse(server, 3, 400, "{}")
    with pytest.raises(UnansweredError, match="400, with and without a response_format; check"):
        model.labels(GROUPS)
    assert model.labels(GROUPS) == LABELS
    assert (server.requests[-1]["response_format"], model.notices) == ({"type": "json_object"}, [])
