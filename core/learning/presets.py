"""The defaults that suit each algorithm and loop, and the combinations of settings that are refused."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyrsistent import pmap

from core.errors import InputError
from core.learning.algorithms import ALGORITHMS
from core.learning.config import TrainConfig, label, one_of
from core.learning.types import Algorithm
from core.rewards.weights import PLUGIN_HINT

_USUAL = TrainConfig()
# A whole campaign costs one decision for every trial, so a step affords far fewer of them. Their advantages
# are so noisy that the usual entropy bonus would outweigh the signal. They are standardised, since a return's
# spread grows with the trials that are left.
_SHAPES: Mapping[str, Any] = pmap(
    {
        "interventions": pmap({"group_size": _USUAL.group_size, "batch_size": _USUAL.batch_size}),
        "campaigns": pmap({"group_size": 4, "batch_size": 8, "entropy": 0.01, "advantage": "grpo"}),
    }
)
_SERVED_ONLY = ("start", "rounds", "campaigns", "fewest_trials")
_COMPILED_ONLY = (
    *("algorithm", "groups", "optimization_reward", "discount", "edition"),
    *("adaptive_groups", "smallest_group", "learn_weights", "review_every"),
)
_SERVED = pmap(
    {
        "final_weight": 0.8,
        "batch_size": 128,
        "passes": 1,
        "entropy": 0.01,
        "learning_rate": 2e-3,
        "trials": 60,
        "most_observations": 300,
    }
)


def configure(base: TrainConfig, changes: Mapping[str, Any]) -> TrainConfig:
    """Apply `changes` to `base`, and check the result.

    Changing the algorithm, the loop or the kind of group also brings its defaults, unless `changes` overrides
    them.
    """
    name = changes.get("algorithm", base.algorithm)
    one_of("algorithm", name, base.plugins.every_algorithm(), PLUGIN_HINT)
    suited: dict[str, Any] = {}
    if name != base.algorithm:
        algorithm = base.plugins.algorithm(name)
        left_behind = (*base.plugins.algorithm(base.algorithm).defaults, *foreign_options(algorithm))
        suited = {setting: getattr(_USUAL, setting) for setting in left_behind} | dict(algorithm.defaults)
        if base.groups not in algorithm.groups:
            suited["groups"] = algorithm.groups[0]
    groups = {**suited, **changes}.get("groups", base.groups)
    shape = _SHAPES.get(groups, {}) if groups != base.groups else {}
    if changes.get("loop") == "served" != base.loop:
        suited |= _SERVED
    config = replace(base, **{**shape, **suited, **changes})
    check(config)
    return config


def suited_safeguards(base: TrainConfig, config: TrainConfig) -> dict[str, Any]:
    """Return the defaults that a change to the served loop brings: few held-out campaigns, once a round."""
    if config.loop == "served" != base.loop:
        return {"held_out": min(8, config.campaigns), "held_out_every": -(-config.steps // config.rounds)}
    return {}


def check(config: TrainConfig) -> None:
    """Refuse what the algorithm cannot do, and settings that it would ignore."""
    name = config.algorithm
    one_of("algorithm", name, config.plugins.every_algorithm(), PLUGIN_HINT)
    algorithm = config.plugins.algorithm(name)
    for option in _COMPILED_ONLY if config.loop == "served" else _SERVED_ONLY:
        if getattr(config, option) != getattr(_USUAL, option):
            raise InputError(
                f"The {config.loop} loop takes no other {label(option)}. "
                f"Leave it out, or change {label('loop')}."
            )
    if config.groups not in algorithm.groups:
        raise InputError(
            f"{name} cannot learn from {config.groups}; set {label('groups')} to {algorithm.groups[0]}."
        )
    for option in foreign_options(algorithm):
        # An algorithm with advantages of its own still has its rewards scaled as for one of these two.
        idle = ("grpo", "dr_grpo") if option == "advantage" else (getattr(_USUAL, option),)
        if getattr(config, option) not in idle:
            readers = ", ".join(other for other, known in ALGORITHMS.items() if option in known.options)
            raise InputError(f"{label(option)} does nothing in {name}. Leave it out, or use {readers}.")
    if "population" in algorithm.options and config.group_size % config.population:
        raise InputError(
            f"The {config.population} policies of the {label('population')} share each group equally; "
            f"make {label('group_size')} a multiple of that, not {config.group_size}."
        )


def foreign_options(algorithm: Algorithm) -> list[str]:
    """List the settings that some built-in algorithms read and this one does not."""
    every = {option for other in ALGORITHMS.values() for option in other.options}
    return sorted(every - set(algorithm.options))
