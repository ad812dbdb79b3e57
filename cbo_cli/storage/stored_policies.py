"""Loading the policy that `--policy` names: a rule, the pretrained policy or a run's folder."""

from collections.abc import Callable
from pathlib import Path

from cbo_cli.host import command_line
from cbo_cli.storage.checkpoint_file import params_of, read_checkpoint
from core.errors import InputError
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


def load_policy(spec: str, warn: Callable[[str], object] | None = None) -> Policy:
    """Return a rule by its name, or the network of a run's last checkpoint.

    `warn` is called if that run is unfinished.
    """
    if is_rule(spec):
        return rule_named(spec)
    checkpoint = read_checkpoint(run_folder(spec))
    header = checkpoint.header
    if warn and header.step < header.steps:
        warn(
            f"The run {spec} has done only {header.step} of its {header.steps} steps. "
            f"`cbo train --out {command_line(spec)} --resume` finishes it."
        )
    return TrainedPolicy(header.architecture, params_of(checkpoint), header.knows_aims)


def aim_cautions(policy: Policy, aim: Aim) -> tuple[str, ...]:
    """Return a warning if `policy` was not trained to follow `aim`, which no rule was."""
    if aim == "balanced" or getattr(policy, "knows_causes" if aim == "causes" else "knows_aims", False):
        return ()
    return (
        f"This policy was not trained to follow the aim {aim!r} (--aim). "
        "Use one that `cbo train` made with --final-weight above 0.",
    )
