"""The settings that `cbo tune` searches, and the confirmation of its winner."""

from collections.abc import Mapping, Sequence
from typing import Any

from core.learning import presets
from core.learning.config import TrainConfig
from validation.ablation.runs import Run
from validation.ablation.settings import by_seed, learning_check
from validation.statistics import mean_interval
from validation.verdicts import Check, Report

# Lowest, highest, and whether the scale is logarithmic. Whole bounds give whole values.
_RANGES = (
    ("learning_rate", 3e-5, 3e-2, True),
    ("clip", 0.05, 0.5, False),
    ("passes", 1, 8, False),
    ("entropy", 1e-4, 0.1, True),
)


def ranges(start: TrainConfig) -> dict[str, tuple[float, float, bool]]:
    """Return the search ranges of the settings that the algorithm reads."""
    ignored = presets.foreign_options(start.plugins.algorithm(start.algorithm))
    return {name: (low, high, log) for name, low, high, log in _RANGES if name not in ignored}


def group_sizes(start: TrainConfig, given: Sequence[int]) -> list[int]:
    """Return the sizes to try: those given, or else half, the same and double. Each needs a compilation."""
    for size in given:
        presets.configure(start, {"group_size": size})
    if given:
        return sorted(set(given))
    half, population = start.group_size // 2, start.population if start.algorithm == "grpo_population" else 1
    possible = half >= (start.smallest_group if start.adaptive_groups else 2) and half % population == 0
    return [*([half] if possible else []), start.group_size, 2 * start.group_size]


def candidate(start: TrainConfig, values: Mapping[str, Any]) -> TrainConfig:
    """Apply a trial's settings, with a batch size that keeps the interventions in a step the same."""
    batch_size = max(round(start.batch_size * start.group_size / values["group_size"]), 1)
    return presets.configure(start, {**values, "batch_size": batch_size})


def confirm(winner: Sequence[Run], start: Sequence[Run]) -> Report:
    """Check that the winner learns, and is no worse than the starting settings.

    The runs must be on seeds and systems that the search never met, since its best score is biased upwards.
    """
    lead = mean_interval(by_seed(winner, "gain") - by_seed(start, "gain"))
    if lead.above_zero:
        detail = "It gains more than the starting settings."
    elif lead.below_zero:
        detail = "It gains less than the starting settings. Keep those, or search longer with more --trials."
    else:
        detail = "No detectable difference from the starting settings."
    holds = Check("the winner is no worse", not lead.below_zero, lead.estimate, lead.interval, detail)
    caution = (
        "The winner is not clearly better than the starting settings. More --trials or --seeds may tell."
    )
    return Report((learning_check("the winner", winner), holds), () if lead.above_zero else (caution,))
