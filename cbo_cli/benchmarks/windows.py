"""The family `windows` of the calibration benchmark: gives each process's log to a `Study`."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rich.console import RenderableType

from cbo_cli.study import Study
from cbo_cli.terminal.output import table
from core.policy.aims import StudyAim
from validation.calibration.response_surface import quadratic_windows
from validation.calibration.window_processes import KINDS, Process, Verdict, process
from validation.calibration.windows import (
    AIMED,
    BATCH,
    BATCHES,
    RIVALS,
    WIDENED,
    Widened,
    WindowResult,
    honest_count,
    matched_demand,
    median_share,
)


def answer_window(seed: int, index: int) -> WindowResult:
    """Judge the window of a process's first runs, and for the first few processes that of further runs."""
    made = process(seed, index)
    points, verdicts = made.design(), []
    window_seconds = _seconds(lambda: verdicts.append(_judged(made, points)))
    rivals = tuple(map(made.judge, quadratic_windows(points, made.measure(points), made.ends)))
    widened = None
    if index < WIDENED:
        runs = {aim: _continued(made, points, aim) for aim in (AIMED, "balanced")}
        runs["random"] = np.vstack([points, made.random_points(BATCHES * BATCH)])
        suggest_seconds = _seconds(lambda: ((study := _study(made, points)).ask(), study.best()))
        widened = Widened(
            {name: _judged(made, own) for name, own in runs.items()}, window_seconds, suggest_seconds
        )
    return WindowResult(index, made.kind, len(made.knobs), len(made.noises), verdicts[0], rivals, widened)


def _study(made: Process, points: NDArray) -> Study:
    return Study(made.rows(points), made.problem, seed=made.seed)


def _judged(made: Process, points: NDArray) -> Verdict:
    return made.judge(made.box_of(_study(made, points).window(**vars(made.specification))))


def _continued(made: Process, points: NDArray, aim: StudyAim) -> NDArray:
    wanted = vars(made.specification) if aim == AIMED else {}
    for left in range(BATCHES, 0, -1):
        options = _study(made, points).ask(BATCH, aim=aim, trials_left=left * BATCH, quick=True, **wanted)
        points = np.vstack([points, made.points([option.setting for option in options])])
    return points


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def window_tables(results: Sequence[WindowResult]) -> Iterator[RenderableType]:
    """Tables of the windows that hold and of their median shares: by process, and after further runs."""
    if not results:
        return
    at = matched_demand(results)
    groups = {"all": list(results)} | {kind: [r for r in results if r.kind == kind] for kind in KINDS}
    for noun in ("knobs", "specifications"):
        counts = sorted({getattr(result, noun) for result in results})
        groups |= {f"{noun}: {n}": [r for r in results if getattr(r, noun) == n] for n in counts}
    rows = [
        (name, len(own), *_cells([r.window for r in own]), *_cells([r.quadratic[at] for r in own]))
        for name, own in groups.items()
        if own
    ]
    headers = (
        "Processes",
        "Count",
        "Windows that hold",
        "Median share",
        "Quadratic: hold",
        "Quadratic: share",
    )
    yield table("Windows against the largest true box", headers, rows)
    widened = [(result.window, result.widened.after) for result in results if result.widened]
    arms = {"none": [first for first, _ in widened]}
    arms |= {name: [after[name] for _, after in widened] for name in (AIMED, *RIVALS)}
    title = f"Windows after {BATCHES * BATCH} further runs"
    yield table(title, ("Runs", *headers[2:4]), [(name, *_cells(own)) for name, own in arms.items()])


def _cells(verdicts: Sequence[Verdict]) -> tuple[str, str]:
    held, given = honest_count(verdicts)
    return f"{held} of {given}", f"{median_share(verdicts):.2f}"
