"""The speed benchmark's arithmetic and verdicts. No test here depends on how long anything takes."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cbo_cli.benchmarks.speed import command_probes, decision_probes, runner
from cbo_cli.benchmarks.speed.training_probes import update_case
from core.campaign.state import Campaign
from core.errors import RunError
from core.learning import training
from tests.support.cli import cbo, cbo_json
from tests.support.released import assert_released_keys
from tests.support.runs import small_recipe
from validation.speed.checks import (
    NETWORKS,
    RECORDED_INTERVENTIONS,
    RECORDED_RATIOS,
    WIDE_ROOM,
    Measurement,
    judge,
    timed,
)
from validation.speed.flops import matmul_flops
from validation.speed.workloads import layered_system, running_campaign

PARTS = list(runner.PARTS)


def as_recorded():
    """Every ratio has its recorded value, and every fixed limit is just met."""
    seconds = {ratio.numerator: ratio.recorded for ratio in RECORDED_RATIOS}
    seconds |= dict.fromkeys(("long-observed", "long-designed"), 29.9)
    facts = {"interventions": RECORDED_INTERVENTIONS, "loss_error": 9e-4, "gradient_error": 9e-4}
    return {
        probe.name: Measurement((seconds.get(probe.name, 1.0),), 30, 100, facts)
        for probe in runner.probes_of(PARTS)
    }


def failures(name, **change):
    results = as_recorded()
    report = judge(PARTS, results | {name: replace(results[name], **change)}, {})
    return [check.name for check in report.checks if not check.passed]


@pytest.mark.parametrize("ratio", RECORDED_RATIOS, ids=lambda ratio: ratio.name)
def test_a_ratio_may_be_worse_than_its_record_by_its_room_and_no_more(ratio):
    for slip, failed in ((0.99 * ratio.room, []), (1.01 * ratio.room, [ratio.name])):
        seconds = ratio.recorded / slip if ratio.of_peer else ratio.recorded * slip
        assert failures(ratio.numerator, samples=(seconds,)) == failed


@pytest.mark.parametrize(
    ("name", "change", "failed"),
    [
        ("step", {"samples": (1.01 * WIDE_ROOM,)}, "interventions_per_second"),
        ("long-designed", {"samples": (30.1,)}, "long_designed_log_seconds"),
        ("long-observed", {"peak_bytes": 2_100_000_000}, "long_observed_log_gigabytes"),
        ("train-300-steps", {"peak_bytes": 111}, "memory_flat_in_the_steps"),
        ("pytorch-basic", {"facts": {"loss_error": 0, "gradient_error": np.nan}}, "basic_gradient_agrees"),
    ],
)
def test_each_other_check_fails_alone(name, change, failed):
    assert failures(name, **change) == [failed]


@pytest.mark.parametrize(("slowdown", "code"), [(1, 0), (2, 1)])
def test_a_slowed_decision_fails_the_command(monkeypatch, slowdown, code):
    """The real probe runs on a made-up clock, on which BoTorch takes its recorded multiple of one tick."""
    asked = []

    def ask(campaign, real=Campaign.ask, **options):
        asked.append(slowdown)
        return real(campaign, **options)

    def measure(probe, scratch, seed):
        if probe.name == "decision":
            return decision_probes.ours(scratch, seed, *probe.arguments)
        return as_recorded()[probe.name]

    monkeypatch.setattr(Campaign, "ask", ask)
    monkeypatch.setattr(decision_probes, "time", SimpleNamespace(perf_counter=lambda: sum(asked)))
    monkeypatch.setattr(runner, "measure", measure)
    monkeypatch.setattr(runner, "find_spec", lambda name: name)
    result = cbo("benchmark", "speed", "--only", "decision")
    assert result.code == code and "decision_beside_botorch" in result.stdout


def test_the_first_call_is_kept_apart():
    ticks = iter([0, 10, 10, 11, 11, 14, 14, 16])
    measurement = timed(lambda: None, 3, lambda: next(ticks))
    assert (measurement.samples, measurement.seconds, measurement.compile_seconds) == ((1, 3, 2), 2, 8)


def test_calls_that_differ_in_their_work_are_averaged():
    assert Measurement((1, 1, 7), 9, uneven=True).seconds == 3


@pytest.mark.parametrize(("code", "answers"), [(1, False), (2, True)])
def test_a_command_that_fails_is_not_timed_but_one_that_gives_a_verdict_is(tmp_path, code, answers):
    def time_program(program):
        return command_probes._time_command([sys.executable, "-c", program], tmp_path, repeats=1)

    assert time_program("print('failed'); raise SystemExit(1)").seconds > 0
    with pytest.raises(RunError, match="failed"):
        time_program("print('so far'); " * answers + f"raise SystemExit({code})")


def test_flops_are_counted_through_loops_and_batches():
    def program(stack, square, passes):
        stack = jax.lax.scan(lambda x, _: (jax.jit(jnp.matmul)(x, square), None), stack, length=7)[0]
        return jax.lax.fori_loop(0, passes, lambda _, x: x @ square, stack[0])

    jaxpr = jax.make_jaxpr(program)(np.ones((2, 3, 5)), np.ones((5, 5)), 4).jaxpr
    assert matmul_flops(jaxpr, 4) == (7 * 2 + 4) * (2 * 3 * 5 * 5)


def test_the_workload_has_the_stated_size():
    history = running_campaign(layered_system(12, 0), 120, 0)
    assert history.values.shape == (120, 12)
    assert history.was_set.sum(1).tolist() == [0] * 100 + [2] * 20


@pytest.mark.parametrize("network", NETWORKS)
def test_pytorch_finds_the_same_loss_and_gradient(network):
    pytest.importorskip("torch", reason="needs the peers extra")
    from cbo_cli.benchmarks.peers.torch_peer import Case, disagreement

    recipe, units = small_recipe(), np.arange(1, 6, dtype=np.float32)
    course, config = recipe.course(), replace(recipe.config, network=network, advantage="grpo")
    batch = training.advance(recipe.config, course, training.begin(recipe.config, course, units))[2]
    # Padding, and parameters far from those that acted, so that the masks, the clip and the KL all count.
    batch = batch._replace(states=batch.states._replace(present=batch.states.present.at[0, 2].set(False)))
    learner, generator = training.untrained(config, course).learner, np.random.default_rng(0)
    params = jax.tree.map(lambda w: np.float32(w + 0.05 * generator.normal(size=w.shape)), learner.params)
    plan, hyper = training.plan_of(config, course), training.hyper_of(config, units, 0.0)
    arrays = update_case(plan, hyper, learner._replace(params=params), batch)
    assert max(disagreement(Case(arrays)).values()) < 1e-4
    for setting in ("clip", "kl_weight"):
        altered = arrays | {f"hyper/{setting}": 2 * arrays[f"hyper/{setting}"]}
        assert min(disagreement(Case(altered)).values()) > 1e-3


def test_without_the_peers_the_rest_is_measured_and_they_are_not_judged(monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: None)
    document = cbo_json("benchmark", "speed", "--only", "decision")
    assert [measured["name"] for measured in document["measurements"]] == ["decision"]
    assert all(measured["seconds"] > 0 for measured in document["measurements"])
    assert document["checks"] == []
    assert "`peers` extra" in document["unjudged"][0]
    assert_released_keys("benchmark speed", document, empty=["checks"])


def test_an_unknown_part_is_refused():
    result = cbo("benchmark", "speed", "--only", "everything")
    assert result.code == 2
    assert "throughput" in result.stderr
