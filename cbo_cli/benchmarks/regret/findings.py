"""What the regret benchmark found on every suite that ran: verdicts, scores, tables and plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType

from cbo_cli.benchmarks.regret.names import in_order
from cbo_cli.benchmarks.regret.tables.views import table_curves_png
from cbo_cli.benchmarks.regret.views import curves_png, standings_table, tables
from validation.regret.comparisons import report_of
from validation.regret.figures import judge
from validation.regret.scores import Result, Summary, by_suite, summarise
from validation.regret.tables.figures import judge_tables
from validation.regret.tables.protocol import TABLES, TableTask
from validation.regret.tables.scores import TableResult, summarise_tables
from validation.regret.together import Standing, judge_together, standings, three_suites
from validation.verdicts import Report


@dataclass(frozen=True)
class Findings:
    report: Report
    summaries: tuple[Summary, ...]
    standings: tuple[Standing, ...]
    views: tuple[RenderableType, ...]
    plots: Mapping[Path, bytes]


def findings(
    results: Sequence[Result], replays: Sequence[TableResult], in_folder: Sequence[TableTask], plot: Path
) -> Findings:
    """The tables' curves go to `plot`, or beside it where other suites ran too."""
    summaries = [
        summary for members in by_suite(results) for summary in summarise(members, in_order(members[0].runs))
    ]
    summaries += summarise_tables(replays, in_order(name for each in replays for name in each.runs))
    plots = {plot: curves_png(by_suite(results))} if results else {}
    if replays:
        plots[plot.with_stem(f"{plot.stem}-{TABLES}") if results else plot] = table_curves_png(replays)
    suites = three_suites(results, replays)
    parts = judge(results), judge_tables(in_folder, replays), judge_together(suites, in_folder)
    checks = [check for part in parts for check in part.checks]
    report = report_of([*checks, *(name for part in parts for name in part.unjudged)], parts[0].warnings)
    ranked = standings(suites)
    views = (*tables(summaries), *([standings_table(ranked)] if len(ranked) > 1 else []))
    return Findings(report, tuple(summaries), ranked, views, plots)
