"""A run on the served loop, and its closing comparison.

Each round plays campaigns with the current policy, and then learns from the states of all the rounds so far.
"""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import haiku as hk
import jax
import numpy as np
from rich.console import RenderableType

from cbo_cli.storage.checkpoint_file import Checkpoint, decode, encode, params_of, read_checkpoint
from cbo_cli.storage.stored_policies import run_folder
from cbo_cli.storage.trees import restored
from cbo_cli.terminal.output import number, progress, table, warn
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.monitor import Monitor
from cbo_cli.training.served.collector import STATES_FOLDER, Collector, play_unseen, results, unseen_scores
from cbo_cli.training.trainer import BaseTrainer, Progress, snapshot
from core.errors import InputError
from core.learning.config import TrainConfig
from core.learning.training import TrainState
from core.learning.types import Learner
from core.policy import networks
from core.policy.policies import RULES
from core.policy.trained import TrainedPolicy
from core.served import updates
from core.served.experience import Experience, joined
from core.served.system import from_equations
from core.systems.system import member
from validation.improvement import Improvement
from validation.served import SCORES, improvement, mean_agreement
from validation.statistics import Mean

UNSEEN_CAMPAIGNS = 40
UNSEEN_MEMBERS = 16  # of a family, on which the gain is large
_MEASURES = {
    "mean": "Rank correlation of the expected gains",
    "spread": "Rank correlation of their standard deviations",
    "features": "Rank correlation of the policy's inputs",
    "scores": "Rank correlation of the policy's scores",
    "choice": "Share of decisions with the same choice",
    "parents": "Mean difference of the parent probabilities",
}


def _first_params(config: TrainConfig) -> hk.Params:
    """Return the parameters of the run that `config.start` names, or else untrained ones."""
    if not config.start:
        return networks.initial_params(config.architecture, jax.random.key(config.seed))
    checkpoint = read_checkpoint(run_folder(config.start))
    if checkpoint.header.input_format != config.edition:
        raise InputError(
            f"The run {config.start} (--start) takes an earlier edition of the policy's inputs. "
            "Start from pretrained, or from a new run."
        )
    if (network := checkpoint.header.network) != config.network:
        raise InputError(f"The run {config.start} (--start) has another network. Add --network {network}.")
    return params_of(checkpoint, config.plugins)


def starting_point(recipe: Recipe, checkpoint: Checkpoint | None, cluster: Cluster) -> Progress:
    """Return the state to train from. For a new run, process 0 makes it and sends it to the others."""
    config = recipe.config
    if checkpoint is None:
        data = b""
        with cluster.together():
            for system in recipe.systems:
                from_equations(member(system, config.seed))
            if cluster.writes:
                data = encode(snapshot(recipe, Progress(updates.begin(config, _first_params(config)))))
        checkpoint = decode(cluster.gather(data)[0], "The first checkpoint")
    template = updates.begin(config, params_of(checkpoint, config.plugins))
    return Progress(restored(template, checkpoint), checkpoint.header.rollbacks)


@dataclass(frozen=True)
class ServedTrainer(BaseTrainer):
    recipe: Recipe
    directory: RunDirectory | None
    warn: Callable[[str], object]
    monitor: Monitor | None = None
    jobs: int = 1
    experience: Experience | None = None

    def held_out(self, params: hk.Params) -> dict[str, float]:
        policy = TrainedPolicy(self.recipe.config.architecture, params, family=self.recipe.family)
        count = self.recipe.safeguards.held_out
        tasks = [partial(unseen_scores, self.recipe, policy, False, at) for at in range(count)]
        with results(tasks, self.jobs) as played:
            means = np.mean([scores[:4] for scores in played], 0)
        return {score.key: float(mean) for score, mean in zip(SCORES, means, strict=True)}

    def advance(self, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        if self.experience is None:
            raise InputError("Every campaign ended within its first design. Raise --fewest-trials.")
        return updates.advance(self.recipe.config, self.experience, state)


def train_in_rounds(trainer: ServedTrainer, collector: Collector, saved: Progress) -> Progress:
    """Finish the run, and then delete its stored states.

    Each round ends with a checkpoint, whose policy plays the next round.
    """
    config, parts = collector.recipe.config, list[Experience]()
    warn(*saved.rollbacks)
    for index in range(config.rounds * (saved.state.step < config.steps)):
        first, end = updates.round_start(config, index), updates.round_start(config, index + 1)
        policy = TrainedPolicy(
            config.architecture, saved.state.carry.learner.params, family=collector.recipe.family
        )
        parts += collector.round(index, policy if saved.state.step == first else None)
        if saved.state.step < end:
            parts = [joined(parts)] if parts else []
            saved = _learn(replace(trainer, experience=next(iter(parts), None)), saved, index, end)
    if collector.cluster.writes and (folder := collector.out / STATES_FOLDER).exists():
        shutil.rmtree(folder)
    return saved


def _learn(trainer: ServedTrainer, saved: Progress, number: int, end: int) -> Progress:
    shown = saved.state.step
    with progress(f"Learning in round {number + 1}", end, shown) as advance:

        def show(metrics: Mapping[str, float]) -> None:
            nonlocal shown
            advance(metrics["step"] - shown, f"{metrics['states']:,} states, reward {metrics['reward']:.3f}")
            shown = int(metrics["step"])

        return trainer.finish(saved, show, end)


def measure(recipe: Recipe, learner: Learner, count: int, jobs: int) -> tuple[Improvement, dict[str, Mean]]:
    """Compare the trained policy with its start and with `random`, on `count` unseen campaigns.

    It also returns how closely the compiled model agreed with the users' model in the trained policy's
    campaigns.
    """
    trained = TrainedPolicy(recipe.config.architecture, learner.params, family=recipe.family)
    start = TrainedPolicy(recipe.config.architecture, learner.extra)
    by_player = play_unseen(recipe, (trained, start, RULES["random"]), count, jobs, not recipe.family)
    return improvement(*by_player), mean_agreement(by_player[0])


def agreement_tables(agreement: dict[str, Mean]) -> list[RenderableType]:
    """Return a table of the models' agreement, or none if the compiled model suited no campaign."""
    if not agreement:
        return []
    rows: list[Any] = [(label, number(agreement[name].estimate, 2)) for name, label in _MEASURES.items()]
    title = f"The compiled model beside the users' model, in {agreement['mean'].count} of those campaigns"
    return [table(title, ("Measure", "Mean"), rows)]
