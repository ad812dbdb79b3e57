"""The calibration benchmark's counts, by family and size."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from rich.console import RenderableType

from cbo_cli.terminal.output import table
from validation.calibration.failing_processes import LEARNING_TRIALS
from validation.calibration.figures import Marks
from validation.calibration.log_families import EFFECTS, NULLS, Family
from validation.calibration.marks import Mark
from validation.calibration.verdict_rates import VALIDATED, VerdictMark

_OF_NULLS = {"False gain": "claims_gain", "False cause": "invents_cause"}
_OF_EFFECTS = {
    "Truth held": "holds_truth",
    "Gain found": "finds_gain",
    "Cause found": "finds_cause",
    "False cause": "invents_cause",
    "Impossible": "impossible",
}


def tables(marks: Marks) -> Iterator[RenderableType]:
    for title, families, events in (
        ("Logs in which nothing causes the target", NULLS, _OF_NULLS),
        ("Logs with real effects", EFFECTS, _OF_EFFECTS),
    ):
        if rows := [row for family in families for row in _counts(family, marks.logs, events)]:
            yield table(title, ("Family", "Rows x knobs", "Logs", *events), rows)
    if rows := [row for family in VALIDATED for row in _counts(family, marks.verdicts, {"Passed": "passed"})]:
        yield table("Verdicts of validate-model", ("Family", "Rows x knobs", "Logs", "Passed"), rows)
    if marks.failures:
        headers = ("Campaign", f"Failed after trial {LEARNING_TRIALS}", "Regret")
        cells = [(mark.index, f"{mark.failed:.0%}", f"{mark.regret:z.3f}") for mark in marks.failures]
        yield table("Campaigns in which a third of the space fails", headers, cells)


def _counts(
    family: Family, marks: Sequence[Mark | VerdictMark], events: Mapping[str, str]
) -> Iterator[Sequence[object]]:
    for shape in dict.fromkeys(family.shapes):
        if alike := [mark for mark in marks if (mark.family, mark.shape) == (family.name, shape)]:
            counts = (sum(map(attrgetter(event), alike)) for event in events.values())
            yield family.name, shape.label, len(alike), *counts
