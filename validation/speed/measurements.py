"""What is measured of one piece of work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median


@dataclass(frozen=True)
class Measurement:
    """`samples` are seconds once warm. `first_call` also paid for compiling, loading and empty caches."""

    samples: tuple[float, ...]
    first_call: float
    peak_bytes: int = 0  # of the process that did this work and no other
    facts: Mapping[str, float] = field(default_factory=dict)
    uneven: bool = False  # whether some calls do work for the others, which a median would leave out

    @property
    def seconds(self) -> float:
        return fmean(self.samples) if self.uneven else median(self.samples)

    @property
    def compile_seconds(self) -> float:
        return max(self.first_call - self.seconds, 0.0)


def timed(work: Callable[[], object], repeats: int, clock: Callable[[], float]) -> Measurement:
    """Call `work` once to warm up and then `repeats` times. It must not return before its result is ready."""
    spans = []
    for _ in range(repeats + 1):
        started = clock()
        work()
        spans.append(clock() - started)
    return Measurement(tuple(spans[1:]), spans[0])
