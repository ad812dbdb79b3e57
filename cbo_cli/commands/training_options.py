"""The flags of the training settings, shared by every command that trains."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from cbo_cli.commands.plugin_option import PluginFiles
from core.learning.config import Safeguards, TrainConfig
from core.rewards.weights import Weights

Command = TypeVar("Command", bound=Callable[..., None])

# A setting becomes a flag by having a line here; its type and default come from its dataclass.
HELP = {
    "steps": "Updates, each on a fresh batch.",
    "seed": "The same seed gives the same result.",
    "network": "basic, attention or a plugin's.",
    "algorithm": (
        "grpo, grpo_weighted_add, grpo_weighted_mul, grpo_population, reinforce, ppo, dpo or a plugin's."
    ),
    "weights": "Reward weights to change, such as optimization=1,structure=1.",
    "optimization_reward": "continuous, or relative (to the best so far; kept to show its fault).",
    "final_weight": "Weight of the reward for the final recommendation; above 0 it also teaches --aim.",
    "reward_clip": "Bound on each scaled reward component; 0 for none.",
    "groups": "What a group compares: interventions from one state, or whole campaigns.",
    "group_size": "Members of a group; 4 with whole campaigns unless given.",
    "batch_size": "States in a step, or systems (8 unless given) with whole campaigns.",
    "discount": "Weight of the next trial's return.",
    "passes": "Gradient steps on each batch.",
    "clip": "How far the probability ratio may move from 1.",
    "entropy": "Weight of the entropy bonus.",
    "kl_weight": "Weight of the penalty on KL(old || new) above --kl-target.",
    "kl_target": "The KL divergence that goes unpenalised.",
    "learning_rate": "Adam's peak learning rate.",
    "schedule": "cosine (warm up, then fall to a tenth) or constant.",
    "max_grad_norm": "Gradients are scaled down to this norm.",
    "trials": "Experiments in a simulated campaign.",
    "fewest_observations": "Fewest observations that a simulated campaign starts with.",
    "most_observations": "Most observations that a simulated campaign starts with.",
    "advantage": "dr_grpo (less the mean), grpo (also over the spread) or gdpo (each component apart).",
    "adaptive_groups": "Shrink the groups as the reward's variance falls.",
    "smallest_group": "The least size of an adaptive group.",
    "learn_weights": "Move reward weight to the components that lag on unseen systems.",
    "review_every": "Steps between changes of the learned weights.",
    "classifier": "What sorts interventions into approaches for weighted GRPO: local, llm or off.",
    "classifier_model": "The llm classifier's model.",
    "classifier_url": "The llm classifier's base URL, in place of OPENAI_BASE_URL or OpenAI's own.",
    "classifier_timeout": "Seconds to wait for the llm classifier.",
    "strict_classifier": "Stop when the llm classifier fails, instead of using plain GRPO for that batch.",
    "diversity_power": "An approach's weight is 1 / frequency ** power.",
    "diversity_power_end": "Where a schedule takes the power.",
    "diversity_schedule": "constant, linear or cosine.",
    "population": "Policies in grpo_population.",
    "gae_lambda": "PPO's trade between the critic (0) and the observed return (1).",
    "dpo_beta": "How closely DPO keeps to its reference.",
    "edition": "The format of the network's inputs; 1 is that of the earliest runs.",
    "loop": "compiled (fast, on a smaller model) or served (real campaigns, as users get them).",
    "start": "The run, or pretrained, whose policy the served loop goes on from.",
    "rounds": "Times that the served loop plays campaigns and then learns.",
    "campaigns": "Campaigns in a round of the served loop.",
    "fewest_trials": "Trials in the shortest campaign of the served loop; --trials gives the longest.",
    "checkpoint_every": "Steps between checkpoints.",
    "held_out": "Unseen systems scored in the metrics; 0 for none. If served, at most 8 by default.",
    "held_out_every": "Steps between those scores; a round if served, unless given.",
    "rollback": "After a NaN, return to the last checkpoint with a lower rate instead of stopping.",
}

_SOURCES = {
    "plugin": PluginFiles,
    "config": Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="Settings in TOML; flags override them.")
    ],
    "system": Annotated[
        list[str] | None,
        typer.Option(
            "--system",
            metavar="NAME_OR_FILE",
            help="Train on toy, synthetic, psa or a system file; repeatable. Default: random systems.",
        ),
    ],
}


def training_flags(*names: str, base: TrainConfig | None = None) -> Callable[[Command], Command]:
    """Give a command the named flags, or all of them, and `--plugin` in its `**flags`.

    Those not given arrive as None. `base` only supplies the defaults that the help shows. Pass `flags` to
    `cbo_cli.training.config_file.configure`.
    """
    defaults = {
        item.name: getattr(settings, item.name)
        for settings in (base or TrainConfig(), Safeguards())
        for item in fields(settings)
    }
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=_SOURCES.get(name) or _option(name, defaults[name]),
        )
        for name in dict.fromkeys([*(names or (*_SOURCES, *HELP)), "plugin"])
    ]

    def decorate(command: Command) -> Command:
        own = [
            item for item in inspect.signature(command).parameters.values() if item.kind != item.VAR_KEYWORD
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return command

    return decorate


def _option(name: str, default: Any) -> Any:
    dashed = name.replace("_", "-")
    kind = str if isinstance(default, Weights) else type(default)
    flag = f"--{dashed}/--no-{dashed}" if kind is bool else f"--{dashed}"
    shown = ("off", "on")[default] if kind is bool else "none" if default == "" else default
    return Annotated[kind | None, typer.Option(flag, help=f"{HELP[name]} Default: {shown}.")]
