"""A run on the served loop. Each round plays campaigns, and then learns from the states of all rounds."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import haiku as hk
import jax
from rich.console import RenderableType

from cbo_cli.storage.checkpoint_file import Checkpoint, decode, encode, params_of, read_checkpoint
from cbo_cli.storage.stored_policies import run_folder
from cbo_cli.storage.trees import restored
from cbo_cli.terminal.output import number, progress, table, warn
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.served import collector as players
from cbo_cli.training.served import collector as states_file
from cbo_cli.training.served.collector import Collector
from cbo_cli.training.trainer import Progress, Stepping, snapshot
from core.errors import InputError
from core.learning.config import TrainConfig
from core.learning.training import TrainState
from core.learning.types import Learner
from core.policy import networks
from core.policy.policies import RULES
from core.policy.trained import TrainedPolicy
from core.served import updates
from core.served.experience import Experience, joined
from core.served.system import system_world
from validation.improvement import Improvement
from validation.served import improvement, mean_agreement
from validation.statistics import Mean

# MERGED The closing comparison of a run on the served loop.


UNSEEN = 40
_MEASURES = {
    "mean": "Rank correlation of the expected gains",
    "spread": "Rank correlation of their standard deviations",
    "features": "Rank correlation of the policy's inputs",
    "scores": "Rank correlation of the policy's scores",
    "choice": "Share of decisions with the same choice",
    "parents": "Mean difference of the parent probabilities",
}


def measure(recipe: Recipe, learner: Learner, count: int, jobs: int) -> tuple[Improvement, dict[str, Mean]]:
    """The trained policy beside the one that it started from and `random`, and the two models' agreement."""
    trained, start = (
        TrainedPolicy(recipe.config.architecture, params) for params in (learner.params, learner.extra)
    )
    tasks = [
        partial(players.ending_of, recipe, policy, policy is trained, at)
        for policy in (trained, start, RULES["random"])
        for at in range(count)
    ]
    endings = []
    with players.results(tasks, jobs) as results, progress("Playing unseen campaigns", len(tasks)) as advance:
        for ending in results:
            endings.append(ending)
            advance()
    by_player = [endings[at * count : (at + 1) * count] for at in range(3)]
    return improvement(*by_player), mean_agreement(by_player[0])


def agreement_tables(agreement: dict[str, Mean]) -> list[RenderableType]:
    """None if no campaign was of a kind that the light model knows."""
    if not agreement:
        return []
    rows: list[Any] = [(label, number(agreement[name].estimate, 2)) for name, label in _MEASURES.items()]
    title = f"The light model beside the users' model, in {agreement['mean'].count} of those campaigns"
    return [table(title, ("Measure", "Mean"), rows)]


# MERGED A run on the served loop. Each round plays campaigns, and then learns from the states of
# MERGED all rounds.


def first_params(config: TrainConfig) -> hk.Params:
    """Those of the run `start`, or else untrained ones."""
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
    return params_of(checkpoint)


def starting_point(recipe: Recipe, checkpoint: Checkpoint | None, cluster: Cluster) -> Progress:
    """Only process 0 reads the run that a new one starts from."""
    config = recipe.config
    if checkpoint is None:
        data = b""
        with cluster.together():
            for system in recipe.systems:
                system_world(system)
            if cluster.writes:
                data = encode(snapshot(recipe, Progress(updates.begin(config, first_params(config)))))
        checkpoint = decode(cluster.gather(data)[0], "The first checkpoint")
    template = updates.begin(config, params_of(checkpoint))
    return Progress(restored(template, checkpoint), checkpoint.header.rollbacks)


@dataclass(frozen=True)
class ServedTrainer(Stepping):
    recipe: Recipe
    directory: RunDirectory | None
    warn: Callable[[str], object]
    experience: Experience | None = None

    def advance(self, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        if self.experience is None:
            raise InputError("Every campaign ended within its first design. Raise --fewest-trials.")
        return updates.advance(self.recipe.config, self.experience, state)


def train_in_rounds(trainer: ServedTrainer, collector: Collector, saved: Progress) -> Progress:
    """A round ends on a checkpoint, whose policy plays the next. The states go once the run is finished."""
    config, parts = collector.recipe.config, list[Experience]()
    warn(*saved.rollbacks)
    for index in range(config.rounds * (saved.state.step < config.steps)):
        first, end = updates.round_start(config, index), updates.round_start(config, index + 1)
        policy = TrainedPolicy(config.architecture, saved.state.carry.learner.params)
        parts += collector.round(index, policy if saved.state.step == first else None)
        if saved.state.step < end:
            parts = [joined(parts)] if parts else []
            saved = _learn(replace(trainer, experience=next(iter(parts), None)), saved, index, end)
    if collector.cluster.writes and (folder := collector.out / states_file.FOLDER).exists():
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
