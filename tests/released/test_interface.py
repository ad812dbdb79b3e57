"""The documented commands, flags and JSON keys of the releases, and their Public API, are still there."""

from importlib import import_module

import pytest

from tests.released import interface
from tests.support.cli import cbo_json
from tests.support.released import RELEASED, assert_released_keys

PUBLIC_API = {
    "cbo_cli": "InputError RunError Study",
    "cbo_cli.environment": "make_environment",
    "cbo_cli.gym": "CampaignEnv",
    "cbo_cli.logs.load": "Flags RowCounts load_log",
    "core.campaign.advice": "Estimate Option",
    "core.campaign.state": "Campaign",
    "core.history": "History",
    "core.learning.advantages": "grouped_returns",
    "core.learning.algorithms.grpo": "improve init",
    "core.learning.environment": "EnvState Environment TimeStep",
    "core.learning.types": "Algorithm Batch Hyper Learner Metrics Plan",
    "core.policy.features": "State",
    "core.rewards.registry": "Candidates Reward",
    "core.priors": "Priors",
    "core.problem": "Bound Candidates Knob Limit Mixture Objective Problem",
}
# Flags that took one value and may now be repeated. Given once, each means what it did.
NOW_REPEATABLE = {"cbo benchmark regret": {"--tables": "optional values"}}


def test_every_command_keeps_its_flags():
    today = interface.flags()
    for command, released in RELEASED["flags"].items():
        expected = released | NOW_REPEATABLE.get(command, {})
        assert {flag: today[command].get(flag) for flag in released} == expected, command
        added = [form for flag, form in today[command].items() if flag not in released]
        assert all(form.startswith("optional") for form in added), command


def takes_the_same_calls(released, today):
    """Whether every call that fits the parameters `released` means the same under `today`."""

    def positional(parameters):
        return [name.rstrip("=") for name in parameters if not name.startswith("*")]

    def names(parameters):
        return {name.strip("*=") for name in parameters}

    def required(parameters):
        return names(name for name in parameters if not name.endswith("="))

    in_order = positional(today)[: len(positional(released))] == positional(released)
    return in_order and names(released) <= names(today) and required(today) <= required(released)


def test_the_comparison_of_calls():
    released = ["a", "b=", "*c="]
    assert takes_the_same_calls(released, ["a=", "b=", "d=", "c="])
    for broken in (["a", "d=", "b=", "*c="], ["a", "b", "*c="], ["a", "b="], ["a", "b=", "*c=", "*d"]):
        assert not takes_the_same_calls(released, broken)


@pytest.mark.parametrize("place", RELEASED["callables"])
def test_a_type_keeps_its_fields_and_methods(place):
    today = interface.members(place)
    for member, released in RELEASED["callables"][place].items():
        assert takes_the_same_calls(released, today[member]), member


@pytest.mark.parametrize("module", PUBLIC_API)
def test_the_public_api_keeps_its_names(module):
    assert [name for name in PUBLIC_API[module].split() if not hasattr(import_module(module), name)] == []


@pytest.mark.parametrize("command", ["example", "init", "suggest", "optimize", "doctor"])
def test_a_command_keeps_its_json_keys(stored, command):
    assert_released_keys(command, cbo_json(*interface.USES[command].split()))


def test_the_regret_benchmark_keeps_its_json_keys(stored):
    pytest.importorskip("optuna")
    assert_released_keys("benchmark regret", cbo_json(*interface.USES["benchmark regret"].split()))
