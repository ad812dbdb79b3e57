"""Plans the campaigns on simulated systems, and plays those not in the cache, in one process or several."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from dataclasses import replace
from itertools import groupby

from pyrsistent import pmap
from threadpoolctl import threadpool_limits

from cbo_cli.benchmarks.regret.cache import Cache, Job
from cbo_cli.benchmarks.regret.methods import Entrant, Lineup
from cbo_cli.benchmarks.regret.tables import TableJob
from cbo_cli.processes import peak_bytes, worker_pool
from core.errors import RunError
from validation.regret.campaign import Run, run_campaign
from validation.regret.scores import Result
from validation.regret.suites import OURS, TRIALS_ONLY, Task


def plan(
    tasks: Sequence[Task],
    names: Lineup | Sequence[str],
    enter: Callable[[str], Entrant],
    seed: int,
    seeds: int | None,
) -> list[Job]:
    """List a job for each method, task and seed. They go seed by seed, so an interrupted run is balanced."""
    methods = names if isinstance(names, Lineup) else Lineup(tuple(names), peers_everywhere=True)
    pairs = [
        (task, name)
        for suite, members in groupby(tasks, lambda task: task.suite)
        for number, task in enumerate(members)
        for name in methods.on(suite)
        if methods.reaches(name, suite, number)
    ]
    entrants = {name: enter(name) for name in dict.fromkeys(name for _, name in pairs)}
    jobs = [
        Job(task, entrants[name], seed + repeat)
        for task, name in pairs
        for repeat in range(seeds or task.suite.seeds)
    ]
    return sorted(jobs, key=lambda job: job.seed)


def play(job: Job, cache: Cache) -> Run:
    """Load the job's campaign from the cache, or else play it on one thread and store it."""
    if (run := cache.load(job)) is not None:
        return run
    with threadpool_limits(1):
        run = run_campaign(
            job.task, job.entrant.method, job.seed, time.process_time, informed=job.entrant.informed
        )
    run = replace(run, peak_bytes=peak_bytes())
    cache.store(job, run)
    return run


def is_cached(job: Job | TableJob, cache: Cache) -> bool:
    return (cache.load(job) if isinstance(job, Job) else job.load(cache)) is not None


def _finish(job: Job | TableJob, cache: Cache) -> None:
    if isinstance(job, Job):
        play(job, cache)
    else:
        job.play(cache)


def play_all(jobs: Sequence[Job | TableJob], cache: Cache, processes: int) -> Iterator[Job | TableJob]:
    """Yield each job once its campaign is in the cache."""
    if processes > 1 and len(jobs) > 1:
        yield from _in_parallel(jobs, cache, min(processes, len(jobs)))
        return
    for job in jobs:
        _finish(job, cache)
        yield job


def gather(jobs: Sequence[Job], cache: Cache) -> tuple[Result, ...]:
    """Collect the campaigns of a `plan` into one result for each task."""
    by_task: dict[str, list[Job]] = {}
    for job in jobs:
        by_task.setdefault(job.task.name, []).append(job)
    return tuple(_result(members, cache) for members in by_task.values())


def _result(jobs: Sequence[Job], cache: Cache) -> Result:
    seeds = tuple(dict.fromkeys(job.seed for job in jobs))
    names = {job.entrant.name for job in jobs}
    runs = {name: tuple(play(job, cache) for job in jobs if job.entrant.name == name) for name in names}
    if refitted := tuple(run.trials_only for run in runs.get(OURS, ()) if run.trials_only):
        runs[TRIALS_ONLY] = refitted
    return Result(jobs[0].task, cache.span(jobs[0].task), seeds, pmap(runs))


def _in_parallel(jobs: Sequence[Job | TableJob], cache: Cache, processes: int) -> Iterator[Job | TableJob]:
    with worker_pool(processes) as pool:
        try:
            futures = {pool.submit(_finish, job, cache): job for job in jobs}
            for future in as_completed(futures):
                future.result()
                yield futures[future]
        except BrokenExecutor as error:
            raise RunError(
                "A worker was killed, perhaps for lack of memory. Finished campaigns are cached: "
                "run the command again with fewer --jobs."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
