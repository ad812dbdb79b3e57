"""Planning the pieces of the calibration benchmark, and running them in this process or in several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

from cbo_cli.benchmarks.calibration.asking import answer_edges, answer_failures, answer_log, answer_validation
from cbo_cli.benchmarks.calibration.real_data import RealData
from cbo_cli.processes import in_order
from core.errors import InputError, RunError
from validation.calibration.edges import PETSHOP, SACHS, EdgeMark
from validation.calibration.failing_processes import CAMPAIGNS, FAILURES, FailureMark
from validation.calibration.figures import Marks
from validation.calibration.log_families import EFFECTS, NULLS, Family
from validation.calibration.marks import Mark
from validation.calibration.verdict_rates import VALIDATED, VALIDATION, VerdictMark

GENERATED = (*(family.name for family in (*NULLS, *EFFECTS)), VALIDATION, FAILURES)
FAMILIES = (*GENERATED, SACHS, PETSHOP)

AnyMark = Mark | FailureMark | EdgeMark | VerdictMark


@dataclass(frozen=True)
class Piece:
    """One log, campaign or data set. `refusal` is what an error in it is reported as."""

    label: str
    answer: Callable[[], AnyMark]
    refusal: type[InputError | RunError] = RunError


def plan(
    names: Sequence[str], logs: int | None, real: Sequence[RealData], seed: int, designed: bool | None = None
) -> list[Piece]:
    """The real data comes first, so that a fault in its files is met at once.

    `designed` keeps only the generated logs and campaigns that are, or that are not.
    """
    pieces = [Piece(data.name, partial(answer_edges, data, seed), InputError) for data in real]
    answers: dict[Family, Callable[[Family, int, int], AnyMark]] = {
        family: answer_log for family in (*NULLS, *EFFECTS) if family.name in names
    }
    answers |= dict.fromkeys(VALIDATED if VALIDATION in names else (), answer_validation)
    for family, answer in answers.items():
        indices = count() if logs else range(family.logs)
        kept = (index for index in indices if designed in (None, family.shape(index).designed))
        pieces += [
            Piece(f"{family.name} log {index}", partial(answer, family, seed, index))
            for index in islice(kept, logs)
        ]
    if FAILURES in names and designed is not False:
        pieces += [
            Piece(f"{FAILURES} campaign {index}", partial(answer_failures, seed, index))
            for index in range(logs or CAMPAIGNS)
        ]
    return pieces


def run_all(pieces: Sequence[Piece], processes: int) -> Iterator[AnyMark]:
    """Each piece's mark, in the order of `pieces`."""
    return in_order(_run, pieces, processes)


def gather(marks: Sequence[AnyMark]) -> Marks:
    return Marks(
        tuple(mark for mark in marks if isinstance(mark, Mark)),
        tuple(mark for mark in marks if isinstance(mark, FailureMark)),
        tuple(mark for mark in marks if isinstance(mark, EdgeMark)),
        tuple(mark for mark in marks if isinstance(mark, VerdictMark)),
    )


def _run(piece: Piece) -> AnyMark:
    try:
        return piece.answer()
    except (InputError, RunError) as error:
        raise piece.refusal(f"No answer on {piece.label}: {error}") from error
