"""What to adopt and what causes the target, in a few lines of the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from cbo_cli.campaigns import answers
from cbo_cli.campaigns.wording import baseline_text, estimate_text, interval_text, setting_text
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Series
from cbo_cli.terminal.output import literal, number
from core.campaign.advice import Estimate, Option

_FEWEST_CAUSES = 3


def conclusion_views(title: str, study: Study, best: Option) -> list[RenderableType]:
    """Nothing, until the target has been measured."""
    if not answers.has_forecast(best):
        return []
    front = [answers.front_listing(study)] if study.problem.objectives else []
    return [*front, Group(*_lines(title, study, best))]


def _lines(title: str, study: Study, best: Option) -> Iterator[RenderableType]:
    problem = study.problem
    yield Series(f"{title}:", setting_text(problem, best.setting).split("\n"))
    figures = [
        f"{problem.target} {_inline(best.target)}",
        f"one run {interval_text(best.single_run)}",
        f"gain over {baseline_text(problem)} {_inline(best.gain)}",
        *(f"{name} {_inline(best.outcomes[name])}" for name in problem.outputs[1:]),
        *[f"success {best.success:.0%}"] * bool(study.rows.failed),
        *[f"cost {number(best.cost)}"] * any(knob.cost != 1 for knob in problem.knobs),
    ]
    yield Series("  Expected", figures)
    yield literal(f"  {best.reason} Intervals are 90%.")
    yield from map(literal, answers.margins_text(problem))
    lead, setting = answers.record_text(study)
    if lead:
        yield Series(lead, setting)
    yield _causes(study)


def _inline(estimate: Estimate) -> str:
    return estimate_text(estimate).replace("\n", " ")


def _causes(study: Study) -> Series:
    """Every notable one, with its kind unless it is a knob. A tail of unlikely ones is summed up."""
    ranked = sorted(study.parents().items(), key=lambda item: -item[1])
    count = max(_FEWEST_CAUSES, sum(chance >= answers.NOTABLE_PROBABILITY for _, chance in ranked))
    if len(ranked) <= count + 2:
        count = len(ranked)
    items = [
        f"{name} {chance:.2f}" + ("" if (kind := answers.kind_of(study, name)) == "knob" else f" ({kind})")
        for name, chance in ranked[:count]
    ]
    if rest := ranked[count:]:
        items.append(f"{len(rest)} more {answers.ceiling_text(rest[0][1])}")
    return Series(f"Direct causes of {study.problem.target}, by probability:", items)
