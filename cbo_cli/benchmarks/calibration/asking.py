"""Each piece of the benchmark, put to a `Study` as a user would put it."""

from dataclasses import replace

from cbo_cli.benchmarks.calibration.real_data import RealData
from cbo_cli.study import Study
from core.problem import Bound
from validation.calibration.edges import EdgeMark, mark_edges
from validation.calibration.failing_processes import TRIALS, FailureMark, failing_process
from validation.calibration.generated import TARGET
from validation.calibration.log_families import Family
from validation.calibration.marks import Mark, mark
from validation.calibration.verdict_rates import VerdictMark, mark_verdict


def answer_log(family: Family, seed: int, index: int) -> Mark:
    log = family.log(seed, index)
    bounds = (Bound(TARGET, *log.possible),) if log.declared else ()
    study = Study(log.rows, replace(log.system.problem, bounds=bounds), seed=seed)
    return mark(family, index, log, study.best(), study.parents())


def answer_validation(family: Family, seed: int, index: int) -> VerdictMark:
    log = family.log(seed, index)
    study = Study(log.rows, log.system.problem, policy="greedy", seed=seed)
    return mark_verdict(family, index, study.validate_model())


def answer_failures(seed: int, index: int) -> FailureMark:
    process = failing_process(seed, index)
    study = Study((), process.problem, seed=seed + index)
    trials = []
    for trial in range(TRIALS):
        (option,) = study.ask(trials_left=TRIALS - trial)
        study.tell(option.setting, {TARGET: process.measure(option.setting, trial)})
        trials.append(option.setting)
    return process.mark(trials, study.best().setting)


def answer_edges(data: RealData, seed: int) -> EdgeMark:
    """Every variable but the target is a knob, with the range that the log gives it."""
    knobs = [name for name in data.variables if name != data.target]
    problem = Study(data.rows, target=data.target, goal="minimize", knobs=knobs).problem
    study = Study(data.rows, replace(problem, context=data.context), seed=seed)
    return mark_edges(data.name, data.variables, data.reference, study.edges())
