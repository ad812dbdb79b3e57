"""Treating a log's pending rows as candidates to choose among, instead of as experiments under way."""

from collections.abc import Iterator
from dataclasses import replace

from pyrsistent import PMap, pmap, pvector

from cbo_cli.logs.load import Log
from cbo_cli.logs.values import finished_trials
from core.errors import InputError
from core.messages import Message
from core.problem import Candidates, Setting

Offers = PMap[Setting, tuple[int, ...]]  # the numbers of the pending rows with each setting

_USUAL_PENDING = 12


def notice_many_pending(log: Log) -> Iterator[str]:
    """Yield a hint at `--pending-as-candidates` if the log has unusually many pending rows, and no wells."""
    planned = log.problem.candidates is not None or log.history.run_labels is not None
    if log.rows.pending > max(_USUAL_PENDING, log.rows.used) and not planned:
        yield Message(
            f"{log.rows.pending:,} rows are pending, so they count as under way, and suggestions avoid them.",
            "If they list untried candidates, use `cbo suggest --pending-as-candidates` (in Python, "
            "`pending_as_candidates=True`) to choose among them.",
        )


def with_pending_as_candidates(log: Log) -> tuple[Log, Offers]:
    """Make the pending rows the problem's candidates, and return the row numbers of each.

    The finished experiments become candidates too, so that one of them can still be recommended.
    """
    problem, history = log.problem, log.history
    if problem.candidates is not None:
        raise InputError("The problem has `candidates` already. Remove them, or --pending-as-candidates.")
    offers: dict[Setting, list[int]] = {}
    for setting, row in zip(history.pending, log.pending_rows, strict=True):
        offers.setdefault(pmap(setting), []).append(row)
    tried = [
        pmap({name: value for name, value in trial.setting.items() if name in problem.knob_names})
        for trial in finished_trials(problem, history)
    ]
    settings = [s for s in dict.fromkeys((*offers, *tried)) if len(s) >= max(len(problem.always_set), 1)]
    if not settings:
        raise InputError(
            "--pending-as-candidates needs rows that set the knobs and have a blank or PENDING target. "
            "If every row sets every knob, add --designed, or `designed = true` in the problem file."
        )
    candidates = Candidates.of_columns(
        {name: [s.get(name) for s in settings] for name in problem.knob_names}, "the log"
    )
    log = replace(
        log, problem=replace(problem, candidates=candidates), history=replace(history, pending=pvector())
    )
    return log, pmap({setting: tuple(rows) for setting, rows in offers.items()})
