"""What the regret benchmark found on every suite that ran: verdicts, scores, tables and plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType

from cbo_cli.benchmarks.regret.methods import in_order
from cbo_cli.benchmarks.regret.tables.views import score_tables, table_curves_png
from cbo_cli.benchmarks.regret.views import curves_png, tables
from validation.regret.figures import judge
from validation.regret.scores import Result, Summary, by_suite, summarise
from validation.regret.tables.figures import judge_tables
from validation.regret.tables.protocol import TABLE_METHODS, TABLES, TableTask
from validation.regret.tables.scores import TableResult, TableSummary, summarise_tables
from validation.verdicts import Report


@dataclass(frozen=True)
class Findings:
    report: Report
    summaries: tuple[Summary | TableSummary, ...]
    views: tuple[RenderableType, ...]
    plots: Mapping[Path, bytes]


def findings(
    results: Sequence[Result], replays: Sequence[TableResult], in_folder: Sequence[TableTask], plot: Path
) -> Findings:
    """The tables' curves go to `plot`, or beside it where other suites ran too."""
    summaries = [
        summary for members in by_suite(results) for summary in summarise(members, in_order(members[0].runs))
    ]
    on_tables = summarise_tables(
        replays, in_order((name for each in replays for name in each.runs), TABLE_METHODS)
    )
    plots = {plot: curves_png(by_suite(results))} if results else {}
    if replays:
        plots[plot.with_stem(f"{plot.stem}-{TABLES}") if results else plot] = table_curves_png(replays)
    first, second = judge(results), judge_tables(in_folder, replays)
    report = Report(first.checks + second.checks, first.warnings, first.unjudged + second.unjudged)
    return Findings(report, (*summaries, *on_tables), (*tables(summaries), *score_tables(on_tables)), plots)
