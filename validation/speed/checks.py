"""Timing a piece of work, and the checks that fail when a run is much slower than the recorded one.

Most checks are on ratios of two times, which vary less between machines than the times do.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median

from validation.verdicts import Check, Report

# The factors by which a result may be worse than its record. The wide one is for results that depend on the
# machine: absolute rates, and ratios between unlike kinds of work, such as importing and computing.
ROOM, WIDE_ROOM = 1.6, 2.5
MOST_MEMORY_GROWTH = 1.1
MOST_DISAGREEMENT = 1e-3
NETWORKS = ("basic", "attention")
LONG_LOGS = {"observed": "long-observed", "designed": "long-designed"}
SHORT_LOGS = {"observed": 120, "designed": 60}  # Their numbers of rows.
QUESTIONS = ("validate-model", "explain")
LONGEST_SECONDS, LARGEST_GIGABYTES = 30, 2


@dataclass(frozen=True)
class Measurement:
    """The timings of one piece of work, in seconds.

    `samples` are the calls after the first. `first_call` also paid for compiling, loading and empty caches.
    `facts` holds whatever else was counted.
    """

    samples: tuple[float, ...]
    first_call: float
    peak_bytes: int = 0  # Of a process that did only this work.
    facts: Mapping[str, float] = field(default_factory=dict)
    uneven: bool = False  # Whether the calls differ in their work, so that the mean must be used.

    @property
    def seconds(self) -> float:
        return fmean(self.samples) if self.uneven else median(self.samples)

    @property
    def compile_seconds(self) -> float:
        return max(self.first_call - self.seconds, 0.0)


def timed(work: Callable[[], object], repeats: int, clock: Callable[[], float]) -> Measurement:
    """Call `work` once to warm up and then `repeats` times. It must block until its result is ready."""
    spans = []
    for _ in range(repeats + 1):
        started = clock()
        work()
        spans.append(clock() - started)
    return Measurement(tuple(spans[1:]), spans[0])


Results = Mapping[str, Measurement]


@dataclass(frozen=True)
class Ratio:
    """The recorded ratio of the time of one measurement, `numerator`, to that of another.

    A run passes if its ratio is at most `room` times the recorded one. Where the numerator is a peer's
    time, higher is better, and the ratio must be at least the recorded one divided by `room`.
    """

    name: str
    part: str
    numerator: str
    denominator: str
    recorded: float
    room: float = ROOM
    of_peer: bool = False

    @property
    def limit(self) -> float:
        return self.recorded / self.room if self.of_peer else self.recorded * self.room

    def check(self, results: Results) -> Check:
        above, below = results[self.numerator], results[self.denominator]
        ratio = above.seconds / below.seconds
        extremes = min(above.samples) / max(below.samples), max(above.samples) / min(below.samples)
        detail = (
            f"{self.numerator} {above.seconds:.3g} s / {self.denominator} {below.seconds:.3g} s; "
            f"recorded: {self.recorded:g}; at {'least' if self.of_peer else 'most'} {self.limit:.3g} passes"
        )
        passed = ratio >= self.limit if self.of_peer else ratio <= self.limit
        return Check(self.name, passed, ratio, extremes, detail)


def _beside_suggest(command: str, kind: str, recorded: float) -> Ratio:
    name = f"{command.replace('-', '_')}_beside_{kind}_suggest"
    return Ratio(name, "commands", f"{command}-{kind}", f"suggest-{kind}", recorded, WIDE_ROOM)


# Update these, and the docs, whenever a change is meant to move the times.
RECORDED_INTERVENTIONS = 43_000  # A second, in training.
RECORDED_RATIOS = (
    Ratio("decision_beside_botorch", "decision", "botorch", "decision", 4.6, of_peer=True),
    Ratio("designed_decision_beside_botorch", "designed", "designed-botorch", "designed", 5.6, of_peer=True),
    Ratio("basic_update_beside_pytorch", "update", "pytorch-basic", "update-basic", 2.2, of_peer=True),
    Ratio(
        "attention_update_beside_pytorch",
        "update",
        "pytorch-attention",
        "update-attention",
        1.7,
        of_peer=True,
    ),
    Ratio("help_beside_jax_start", "startup", "help", "jax-start", 0.12, room=4),
    Ratio("suggest_beside_jax_start", "startup", "suggest", "jax-start", 0.72, WIDE_ROOM),
    _beside_suggest("validate-model", "observed", 1.0),
    _beside_suggest("explain", "observed", 1.2),
    _beside_suggest("validate-model", "designed", 1.1),
    _beside_suggest("explain", "designed", 1.7),
    Ratio("ten_times_the_rows", "scaling", "decision-1200-rows", "decision", 1.4, WIDE_ROOM),
    Ratio("ten_times_the_group", "scaling", "step-group-640", "step", 1.5, WIDE_ROOM),
    Ratio("ten_times_the_steps", "scaling", "train-300-steps", "train-30-steps", 9.7),
)


def judge(parts: Collection[str], results: Results, skipped: Mapping[str, str]) -> Report:
    """Make the checks of `parts`. `skipped` gives the reason for each measurement that was not made."""
    ratios = [ratio for ratio in RECORDED_RATIOS if ratio.part in parts]
    checks = [ratio.check(results) for ratio in ratios if ratio.numerator not in skipped]
    unjudged = [f"{ratio.name}: {skipped[ratio.numerator]}" for ratio in ratios if ratio.numerator in skipped]
    if "throughput" in parts:
        checks.insert(0, _throughput(results["step"]))
    if "scaling" in parts:
        checks.append(_flat_memory(results["train-30-steps"], results["train-300-steps"]))
    if "long" in parts:
        checks += _long_logs(results)
    checks += _agreement(results)
    return Report(tuple(checks), unjudged=tuple(unjudged))


def flop_rate(measurement: Measurement) -> float:
    return measurement.facts["matmul_flops"] / measurement.seconds


def _throughput(step: Measurement) -> Check:
    count = step.facts["interventions"]
    rate, least = count / step.seconds, RECORDED_INTERVENTIONS / WIDE_ROOM
    detail = f"{count:.0f} scored in a whole training step; at least {least:,.0f} a second passes"
    extremes = count / max(step.samples), count / min(step.samples)
    return Check("interventions_per_second", rate >= least, rate, extremes, detail)


def _flat_memory(short: Measurement, long: Measurement) -> Check:
    growth = long.peak_bytes / short.peak_bytes
    detail = f"peak memory of 300 steps over that of 30; must be at most {MOST_MEMORY_GROWTH}"
    return Check("memory_flat_in_the_steps", growth <= MOST_MEMORY_GROWTH, growth, None, detail)


def _long_logs(results: Results) -> Iterator[Check]:
    for kind, name in LONG_LOGS.items():
        for quantity, value, most in (
            ("seconds", results[name].seconds, LONGEST_SECONDS),
            ("gigabytes", results[name].peak_bytes / 1e9, LARGEST_GIGABYTES),
        ):
            yield Check(f"long_{kind}_log_{quantity}", value < most, value, None, f"must be under {most}")


def _agreement(results: Results) -> Iterator[Check]:
    for network in NETWORKS:
        if peer := results.get(f"pytorch-{network}"):
            for quantity in ("loss", "gradient"):
                gap = peer.facts[f"{quantity}_error"]
                detail = f"relative difference from PyTorch; must be at most {MOST_DISAGREEMENT:g}"
                yield Check(f"{network}_{quantity}_agrees", gap <= MOST_DISAGREEMENT, gap, None, detail)
