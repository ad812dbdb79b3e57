"""Plans and plays the campaigns of the stopping benchmark, and shows their counts."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import RenderableType

from cbo_cli.terminal.output import table
from core.policy.policies import Policy
from validation.regret.suites import (
    PROCESSES,
    RANDOM,
    STANDARD,
    Task,
    process_tasks,
    random_tasks,
    standard_tasks,
)
from validation.regret.tables.protocol import TABLES, TableTask
from validation.stopping import ALL, Audit, Share, Tally, audit

_HEADERS = ("Suite", "Tolerance", "Stops right", "First stops right", "Converged and stopped", "Truth held")

SUITES = (RANDOM.name, PROCESSES.name, STANDARD.name, TABLES)
_SYSTEMS = {RANDOM.name: 48, PROCESSES.name: 30}
_SEEDS = {STANDARD.name: 8, TABLES: 5}


class Job(NamedTuple):
    task: Task | TableTask
    policy: Policy
    seed: int


def plan(
    suites: Sequence[str],
    tables: Sequence[TableTask],
    systems: int | None,
    seeds: int | None,
    seed: int,
    policy: Policy,
) -> list[Job]:
    """List the campaigns. `seed` picks the generated systems, and is also the first campaign seed."""
    jobs = []
    for suite in suites:
        tasks: Sequence[Task | TableTask]
        if suite in _SYSTEMS:
            tasks = (random_tasks if suite == RANDOM.name else process_tasks)(
                systems or _SYSTEMS[suite], seed
            )
        else:
            tasks = standard_tasks() if suite == STANDARD.name else [x for x in tables if x.kind == "target"]
        count = seeds or _SEEDS.get(suite, 1)
        jobs += [Job(task, policy, seed + offset) for task in tasks[:systems] for offset in range(count)]
    return jobs


def play(job: Job) -> Audit:
    return audit(job.task, job.policy, job.seed)


def tally_table(tallies: Sequence[Tally]) -> RenderableType:
    rows = [
        (
            each.suite,
            each.tolerance,
            *map(_share_text, (each.right, each.first_right, each.stopped)),
            _share_text(each.covered) if each.tolerance == ALL else "",
        )
        for each in tallies
    ]
    return table(
        "Advice to stop (with 95% intervals; tolerances are shares of the possible gain)", _HEADERS, rows
    )


def _share_text(share: Share) -> str:
    if share.interval is None:
        return "none"
    low, high = share.interval
    return f"{share.hits}/{share.count} = {share.hits / share.count:.0%} [{low:.0%}, {high:.0%}]"
