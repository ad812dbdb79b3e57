"""The closing comparison of a run on the served loop."""

from functools import partial
from typing import Any

from rich.console import RenderableType

from cbo_cli.terminal.output import number, progress, table
from cbo_cli.training.recipe import Recipe
from cbo_cli.training.served import players
from core.learning.types import Learner
from core.policy.policies import RULES
from core.policy.trained import TrainedPolicy
from validation.improvement import Improvement
from validation.served import improvement, mean_agreement
from validation.statistics import Mean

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
        TrainedPolicy(recipe.config.network, params) for params in (learner.params, learner.extra)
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
