"""`cbo benchmark speed`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, Seed, number, progress, table

Parts = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PART",
        help="throughput, decision, designed, long, update, startup, commands, scaling or growth; "
        "repeatable. Default: all.",
    ),
]


def speed(only: Parts = None, junit: JUnit = None, seed: Seed = 0, as_json: AsJson = False) -> None:
    """Time decisions, commands and training, beside BoTorch, PyTorch and JAX.

    It takes a few minutes and wants an idle machine. Exits 1 when cbo is much slower than its recorded
    times. Without the `peers` extra, the comparisons with BoTorch and PyTorch are listed as not judged.

    Example:
        cbo benchmark speed
        cbo benchmark speed --only throughput --only startup
    """
    from cbo_cli.benchmarks.speed.runner import PARTS, measure, probes_of, unavailable
    from validation.speed.checks import flop_rate, judge

    parts = only or list(PARTS)
    skipped = unavailable(probes_of(parts))
    probes = [probe for probe in probes_of(parts) if probe.name not in skipped]
    results, rows = {}, []
    with tempfile.TemporaryDirectory() as scratch, progress("Measuring", len(probes)) as advance:
        for probe in probes:
            result = results[probe.name] = measure(probe, Path(scratch), seed)
            times = {"seconds": result.seconds, "compile_seconds": result.compile_seconds}
            rows.append({"name": probe.name, "work": probe.work, **times, "peak_mb": result.peak_bytes / 1e6})
            advance(status=probe.name)
    headers = ("Name", "Work", "Seconds", "Compile and warm-up, s", "Peak MB")
    views = [table("Measurements", headers, [list(row.values()) for row in rows])]
    extra: dict[str, object] = {"measurements": rows}
    if "throughput" in parts:
        reached, possible = (flop_rate(results[name]) / 1e9 for name in ("step", "matmul"))
        extra["matmul"] = {
            "training_gflops": reached,
            "machine_gflops": possible,
            "share": reached / possible,
        }
        views.append(
            f"Training multiplies matrices at {number(reached, 3)} GFLOP/s: "
            f"{reached / possible:.1%} of this machine's {number(possible, 3)}."
        )
    conclude("Checks", judge(parts, results, skipped), *views, as_json=as_json, junit=junit, extra=extra)
