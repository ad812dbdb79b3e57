"""A study's answer as JSON."""

from typing import Any

from cbo_cli.campaigns.wording import in_knob_order
from cbo_cli.study import Study
from core.campaign.advice import Option
from core.problem import Problem


def option_document(problem: Problem, option: Option) -> dict[str, Any]:
    return {
        "set": in_knob_order(problem, option.setting),
        "mean": option.target.mean,
        "interval": option.target.interval,
        "single_run": option.single_run,
        "success": option.success,
        "gain": option.gain,
        "outcomes": dict(sorted(option.outcomes.items())),
        "cost": option.cost,
        "reason": option.reason,
    }


def suggestion_document(study: Study, option: Option) -> dict[str, Any]:
    row = study.row_offering(option.setting)
    document = option_document(study.problem, option) | {"improvement": option.improvement}
    return document | ({} if row is None else {"row": row})


def findings_document(study: Study, best: Option) -> dict[str, Any]:
    """The keys that `suggest` and `optimize` have in common."""
    problem = study.problem
    front = (
        {"pareto": [option_document(problem, option) for option in study.pareto()]}
        if problem.objectives
        else {}
    )
    return front | {
        "target": study.problem.target,
        "goal": study.problem.goal,
        "objectives": {each.name: {"goal": each.goal, "value": each.value} for each in problem.goals},
        "best": option_document(study.problem, best),
        "best_measured": best_measured(study),
        "context": study.context,
        "limits": {
            limit.name: {"min": limit.low, "max": limit.high, "confidence": limit.confidence}
            for limit in study.problem.limits
        },
        "parents": study.parents(),
        "edges": [{"from": a, "to": b, "probability": chance} for (a, b), chance in study.edges().items()],
        "rows": study.rows,
        "cautions": study.cautions,
    }


def best_measured(study: Study) -> dict[str, Any] | None:
    """The row with the best target, of those in which no measurement breaks a limit."""
    if (record := study.best_measured()) is None:
        return None
    row, trial = record
    setting = in_knob_order(study.problem, trial.setting)
    return {"row": row, "set": setting, "value": trial.outcome[study.problem.target]}
