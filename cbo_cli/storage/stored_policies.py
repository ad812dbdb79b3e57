"""Loading the policy that `--policy` names: a rule, the pretrained policy or a run's folder."""

from collections.abc import Callable
from pathlib import Path

from cbo_cli.host import command_line
from cbo_cli.storage.checkpoint_file import edited_plugins, family_in, network_of, params_of, read_checkpoint
from core.errors import InputError
from core.learning.plugins import NO_PLUGINS, Plugins
from core.messages import Message
from core.policy.aims import Aim
from core.policy.policies import RULES, Policy, is_rule, rule_named
from core.policy.trained import TrainedPolicy

# An ordinary finished run, of which only the config and the checkpoint are kept.
PRETRAINED = Path(__file__).parents[1] / "pretrained"


def run_folder(spec: str) -> Path:
    """Return the folder of a run, given as a path or as "pretrained"."""
    if spec == "pretrained":
        return PRETRAINED
    if not spec or not Path(spec).is_dir():
        raise InputError(
            f"There is no policy {spec!r}. Give a folder that `cbo train` wrote, pretrained, "
            f"or a rule: {', '.join(sorted(RULES))}, ucb:K."
        )
    return Path(spec)


def load_policy(
    spec: str, warn: Callable[[str], object] | None = None, plugins: Plugins = NO_PLUGINS
) -> Policy:
    """Return a rule by its name, or the network of a run's last checkpoint.

    `warn` is called if that run is unfinished, or if the plugin with its network has changed.
    """
    if is_rule(spec):
        return rule_named(spec)
    checkpoint = read_checkpoint(run_folder(spec))
    header = checkpoint.header
    if warn and header.step < header.steps:
        warn(
            Message(
                f"The run {spec} has done only {header.step} of its {header.steps} steps.",
                f"`cbo train --out {command_line(spec)} --resume` finishes it.",
            )
        )
    network, params = network_of(checkpoint, plugins), params_of(checkpoint, plugins)
    policy = TrainedPolicy(network, params, header.knows_aims, family_in(checkpoint))
    if warn and (edited := edited_plugins(checkpoint, plugins, [f"network {header.network}"])):
        warn(edit_warning(edited[0], spec))
    return policy


def edit_warning(file: str, run: str) -> str:
    return (
        f"The plugin {file} has changed since the run {run} was trained. What that run uses of it may differ."
    )


def aim_cautions(policy: Policy, aim: Aim) -> tuple[str, ...]:
    """Return a warning if `policy` was not trained to follow `aim`, which no rule was."""
    if aim == "balanced" or getattr(policy, "knows_causes" if aim == "causes" else "knows_aims", False):
        return ()
    return (
        Message(
            f"This policy was not trained to follow the aim {aim!r}.",
            "Change --aim, or use one that `cbo train` made with --final-weight above 0.",
        ),
    )
