"""How a finished run is reported."""

from typing import Any

from rich.console import RenderableType

from cbo_cli.terminal.means import gain_text
from cbo_cli.terminal.output import number, table
from core.rewards.weights import Weights
from validation.improvement import Comparison, Improvement


def summary_document(result: Improvement) -> dict[str, Any]:
    return {
        "improved": result.improved,
        "evaluation": {row.score.key: _entry(row) for row in (*result.scores, result.objective)},
    }


def summary_warnings(result: Improvement, weights: Weights, rival: str) -> list[str]:
    """A gain in the weighted reward can hide that one of the two objectives was not learned."""
    if not result.improved:
        label = result.objective.score.label.lower()
        return [
            f"The trained policy is no better than {rival}: its gain in {label} is "
            f"{gain_text(result.objective.over_untrained)}. Try more --steps or another --learning-rate."
        ]
    return [
        f"{row.score.label} did not clearly improve: the gain over {rival} is "
        f"{gain_text(row.over_untrained)}. Raise its --weights, or judge on more systems with --unseen."
        for row in result.unimproved(weights)
    ]


def summary_table(result: Improvement, own_systems: bool, rival: str = "untrained") -> RenderableType:
    count = result.objective.over_untrained.count
    where = f"{count} fresh campaigns on the given systems" if own_systems else f"{count} unseen systems"
    headers = (
        "Score",
        "Better",
        "Trained",
        rival.title(),
        "Random",
        f"Gain over {rival}",
        "Gain over random",
    )
    rows = [
        (
            row.score.label,
            _direction(row),
            *(number(mean, 3) for mean in (row.trained, row.untrained, row.random)),
            gain_text(row.over_untrained),
            gain_text(row.over_random),
        )
        for row in (*result.scores, result.objective)
    ]
    return table(f"Optimisation and structure on {where} (paired gains, 95% intervals)", headers, rows)


def _direction(row: Comparison) -> str:
    return "higher" if row.score.sign > 0 else "lower"


def _entry(row: Comparison) -> dict[str, Any]:
    return {
        "better": _direction(row),
        "trained": row.trained,
        "untrained": row.untrained,
        "random": row.random,
        "gain_over_untrained": row.over_untrained,
        "gain_over_random": row.over_random,
    }
