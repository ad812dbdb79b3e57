"""The results of a checking command, as records."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """One claim and its evidence. `interval` is None where the evidence cannot give one."""

    name: str
    passed: bool
    estimate: float
    interval: tuple[float, float] | None
    detail: str


@dataclass(frozen=True)
class Report:
    """The checks that were made. `unjudged` says which could not be, and why; none of those has passed.

    Each of `unjudged` begins with the check's name. A reason that holds a figure follows in brackets, or
    after "needs".
    """

    checks: tuple[Check, ...]
    warnings: tuple[str, ...] = ()
    unjudged: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether every check that was made passed."""
        return all(check.passed for check in self.checks)


def unjudged_name(entry: str) -> str:
    """Return the part of an entry of `Report.unjudged` that stays the same from one run to the next."""
    return re.sub(r" \((ran|needs|not run)\b.*\)$| needs \d.*", "", entry)
