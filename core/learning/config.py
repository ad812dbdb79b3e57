"""The settings of a training run, and the checks on their values."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from core.errors import InputError
from core.learning.plugins import NO_PLUGINS, Origin, Plugins
from core.policy import INPUT_FORMAT
from core.rewards.registry import REWARDS, Rewards
from core.rewards.weights import PLUGIN_HINT, Weights

if TYPE_CHECKING:
    from core.policy.architectures import Network


@dataclass(frozen=True)
class TrainConfig:
    """Every setting that affects the result of a run. docs/training.md says what each one does."""

    steps: int = 600
    seed: int = 0
    network: str = "attention"
    algorithm: str = "grpo"
    weights: Weights = field(default_factory=Weights)
    optimization_reward: str = "continuous"
    final_weight: float = 0.0
    reward_clip: float = 0.0
    groups: str = "interventions"
    group_size: int = 64
    batch_size: int = 32
    discount: float = 0.99
    passes: int = 2
    clip: float = 0.2
    entropy: float = 0.2
    kl_weight: float = 0.1
    kl_target: float = 0.01
    learning_rate: float = 2e-3
    schedule: str = "cosine"
    max_grad_norm: float = 0.5
    trials: int = 16
    fewest_observations: int = 12
    most_observations: int = 512
    advantage: str = "dr_grpo"
    adaptive_groups: bool = False
    smallest_group: int = 4
    learn_weights: bool = False
    review_every: int = 25
    classifier: str = "local"
    classifier_model: str = "gpt-4o-mini"
    classifier_url: str = ""
    diversity_power: float = 0.7
    diversity_power_end: float = 0.0
    diversity_schedule: str = "constant"
    population: int = 4
    gae_lambda: float = 0.95
    dpo_beta: float = 0.1
    edition: int = INPUT_FORMAT
    loop: str = "compiled"
    start: str = ""
    rounds: int = 2
    campaigns: int = 40
    fewest_trials: int = 5
    # Not a setting: what the names above may refer to, beside the built-in parts. It is never stored.
    plugins: Plugins = NO_PLUGINS

    def __post_init__(self) -> None:
        one_of("network", self.network, ("basic", "attention", *sorted(self.plugins.networks)), PLUGIN_HINT)
        if self.network in self.plugins.networks and self.edition != INPUT_FORMAT:
            raise InputError(f"A plugin's network reads only today's inputs. Leave {label('edition')} out.")
        one_of("optimization_reward", self.optimization_reward, ("continuous", "relative"))
        one_of("groups", self.groups, ("interventions", "campaigns"))
        one_of("schedule", self.schedule, ("cosine", "constant"))
        if self.group_size == 1:
            raise InputError(
                "group_size (--group-size) is 1, which leaves nothing to compare; use 2 or more."
            )
        within("steps", self.steps, 1, 10**9)
        within("edition", self.edition, 1, INPUT_FORMAT)
        within("seed", self.seed, 0, 2**32 - 1)
        within("group_size", self.group_size, 2, 65_536)
        within("batch_size", self.batch_size, 1, 65_536)
        within("passes", self.passes, 1, 1000)
        within("trials", self.trials, 1, 1000)
        within("most_observations", self.most_observations, 4, 100_000)
        within("fewest_observations", self.fewest_observations, 4, self.most_observations)
        within("discount", self.discount, 0, 1)
        within("clip", self.clip, 1e-6, 1)
        within("max_grad_norm", self.max_grad_norm, 1e-9)
        for name in ("final_weight", "reward_clip", "entropy", "kl_weight", "kl_target", "learning_rate"):
            within(name, getattr(self, name), 0)
        self._check_algorithm_options()
        self._check_loop()

    @property
    def architecture(self) -> "Network":
        """The network together with the input format that it reads."""
        from core.policy.architectures import architecture_name  # Here, so that `--help` loads no NumPy.

        return self.plugins.networks.get(self.network) or architecture_name(self.network, self.edition)

    @property
    def rewards(self) -> Rewards:
        return tuple((name, REWARDS.get(name) or self.plugins.rewards[name]) for name in self.weights)

    @property
    def plugin_parts(self) -> dict[str, Origin]:
        """Where each part that this run takes from a plugin came from, by its kind and name."""
        rewards = (f"reward {name}" for name in self.weights)
        used = (*rewards, f"network {self.network}", f"algorithm {self.algorithm}")
        return {part: self.plugins.origins[part] for part in used if part in self.plugins.origins}

    @property
    def plugin_flags(self) -> list[str]:
        """The words that a command needs in order to load those parts."""
        files = dict.fromkeys(origin.file for origin in self.plugin_parts.values())
        return [word for file in files for word in ("--plugin", file)]

    def with_plugins(self, plugins: Plugins) -> "TrainConfig":
        """Make the plugins' names usable, and add their rewards at their default weights."""
        added = {name: reward.weight for name, reward in plugins.rewards.items()}
        return replace(self, plugins=plugins, weights=Weights({**added, **self.weights}))

    def settings(self) -> dict[str, Any]:
        """Return the settings as the plain data that a config file holds."""
        plain = vars(self) | {"weights": dict(self.weights)}
        return {name: value for name, value in plain.items() if name != "plugins"}

    def _check_loop(self) -> None:
        one_of("loop", self.loop, ("compiled", "served"))
        if self.loop == "served":
            within("rounds", self.rounds, 1, self.steps)
            within("campaigns", self.campaigns, 1, 100_000)
            within("fewest_trials", self.fewest_trials, 1, self.trials)

    def _check_algorithm_options(self) -> None:
        one_of("advantage", self.advantage, ("grpo", "dr_grpo", "gdpo"))
        one_of("classifier", self.classifier, ("local", "llm", "off"))
        one_of("diversity_schedule", self.diversity_schedule, ("constant", "linear", "cosine"))
        within("smallest_group", self.smallest_group, 2, self.group_size if self.adaptive_groups else 65_536)
        within("review_every", self.review_every, 1)
        within("diversity_power", self.diversity_power, 0, 10)
        within("diversity_power_end", self.diversity_power_end, 0, 10)
        within("population", self.population, 2, 256)
        within("gae_lambda", self.gae_lambda, 0, 1)
        within("dpo_beta", self.dpo_beta, 1e-6)


@dataclass(frozen=True)
class Safeguards:
    """How a run is watched, and protected from crashes and divergence. A resumed run may change these."""

    checkpoint_every: int = 50
    rollback: bool = False
    held_out: int = 32
    held_out_every: int = 50
    classifier_timeout: float = 20.0
    strict_classifier: bool = False

    def __post_init__(self) -> None:
        within("checkpoint_every", self.checkpoint_every, 1)
        within("held_out", self.held_out, 0, 100_000)
        within("held_out_every", self.held_out_every, 1)
        within("classifier_timeout", self.classifier_timeout, 0.001, 600)


def label(name: str) -> str:
    """Name a setting in a message, both as a key of the config file and as a flag."""
    return f"{name} (--{name.replace('_', '-')})"


def one_of(name: str, value: str, known: Collection[str], hint: str = "") -> None:
    if value not in known:
        raise InputError(f"{label(name)} must be one of {', '.join(known)}, not {value!r}. {hint}".rstrip())


def within(name: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and value < math.inf):
        allowed = f"from {low:,} to {high:,}" if high < math.inf else f"finite and at least {low:,}"
        raise InputError(f"{label(name)} must be {allowed}, not {value}.")
