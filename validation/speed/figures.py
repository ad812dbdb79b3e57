"""The figures that the speed benchmark must reach. Most are ratios, which travel better between machines."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median

from validation.verdicts import Check, Report

# MERGED What is measured of one piece of work.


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


# MERGED The figures that the speed benchmark must reach. Most are ratios, which travel better
# MERGED between machines.


Results = Mapping[str, Measurement]

LEAST_INTERVENTIONS = 5000
MOST_MEMORY_GROWTH = 1.1
MOST_DISAGREEMENT = 1e-3
NETWORKS = ("basic", "attention")
LONG_LOGS = {"observed": "long-observed", "designed": "long-designed"}
SHORT_LOGS = {"observed": 120, "designed": 60}  # rows
QUESTIONS = ("validate-model", "explain")
LONGEST_SECONDS, LARGEST_GIGABYTES = 30, 2


@dataclass(frozen=True)
class Ratio:
    """The time of `slower` over that of `faster` must be at least, or at most, `bound`."""

    name: str
    part: str
    slower: str
    faster: str
    bound: float
    at_least: bool = False

    def check(self, results: Results) -> Check:
        above, below = results[self.slower], results[self.faster]
        ratio = above.seconds / below.seconds
        extremes = min(above.samples) / max(below.samples), max(above.samples) / min(below.samples)
        detail = (
            f"{self.slower} {above.seconds:.3g} s / {self.faster} {below.seconds:.3g} s; "
            f"must be at {'least' if self.at_least else 'most'} {self.bound:g}"
        )
        return Check(
            self.name, ratio >= self.bound if self.at_least else ratio <= self.bound, ratio, extremes, detail
        )


RATIOS = (
    Ratio("decision_beside_botorch", "decision", "botorch", "decision", 20, at_least=True),
    Ratio("designed_decision_beside_botorch", "designed", "designed-botorch", "designed", 5, at_least=True),
    *(
        Ratio(f"{net}_update_beside_pytorch", "update", f"pytorch-{net}", f"update-{net}", 1.5, at_least=True)
        for net in NETWORKS
    ),
    Ratio("help_beside_jax_start", "startup", "help", "jax-start", 0.5),
    Ratio("suggest_beside_jax_start", "startup", "suggest", "jax-start", 4),
    *(
        Ratio(
            f"{name.replace('-', '_')}_beside_{kind}_suggest",
            "commands",
            f"{name}-{kind}",
            f"suggest-{kind}",
            3,
        )
        for kind in SHORT_LOGS
        for name in QUESTIONS
    ),
    Ratio("ten_times_the_rows", "scaling", "decision-1200-rows", "decision", 12),
    Ratio("ten_times_the_group", "scaling", "step-group-640", "step", 12),
    Ratio("ten_times_the_steps", "scaling", "train-300-steps", "train-30-steps", 12),
)


def judge(parts: Collection[str], results: Results, skipped: Mapping[str, str]) -> Report:
    """The figures of `parts`. `skipped` gives the reason for each measurement that could not be made."""
    ratios = [ratio for ratio in RATIOS if ratio.part in parts]
    checks = [ratio.check(results) for ratio in ratios if ratio.slower not in skipped]
    unjudged = [f"{ratio.name}: {skipped[ratio.slower]}" for ratio in ratios if ratio.slower in skipped]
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
    rate = count / step.seconds
    detail = f"{count:.0f} scored in a whole training step; must be at least {LEAST_INTERVENTIONS:,}"
    extremes = count / max(step.samples), count / min(step.samples)
    return Check("interventions_per_second", rate >= LEAST_INTERVENTIONS, rate, extremes, detail)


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
