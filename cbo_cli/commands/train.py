"""`cbo train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.host import command_line
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.output import AsJson, copyable, emit, note, plain_data, warn

if TYPE_CHECKING:
    from cbo_cli.training.session import Finished

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder. Default: a new one under runs/.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the run in --out from its last checkpoint.")]
RequireImprovement = Annotated[
    bool,
    typer.Option(
        "--require-improvement", help="Exit 1 if the policy is no better than untrained, or after an alarm."
    ),
]
TensorBoard = Annotated[
    bool, typer.Option("--tensorboard", help="Also write the metrics for `tensorboard --logdir DIR`.")
]
Unseen = Annotated[
    int | None,
    typer.Option(
        min=2,
        max=100_000,
        help="Systems in the closing table. Default: 2048; 128 with --system; 40 if served; 16 if a family.",
    ),
]
Coordinator = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where process 0 listens; not needed under srun.")
]
Processes = Annotated[int | None, typer.Option(min=1, max=2**16, help="How many processes train together.")]
ProcessId = Annotated[int | None, typer.Option(min=0, help="This process, from 0. Only process 0 writes.")]
VariableShards = Annotated[
    int | None,
    typer.Option(min=1, help="Devices that share one belief. Default: 1, unless devices outnumber states."),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Workers that play the served loop. Default: one a core.")
]


@training_flags()
def train(
    out: Out = None,
    resume: Resume = False,
    require_improvement: RequireImprovement = False,
    unseen: Unseen = None,
    coordinator: Coordinator = None,
    num_processes: Processes = None,
    process_id: ProcessId = None,
    variable_shards: VariableShards = None,
    as_json: AsJson = False,
    jobs: Jobs = None,
    tensorboard: TensorBoard = False,
    **flags: Any,
) -> None:
    """Train a policy on simulated systems.

    The run's folder gets its config, metrics, checkpoint and learning curve, and can then be the --policy
    of suggest and optimize. An interrupted run goes on with --resume, exactly as if it had never stopped.

    Example:
        cbo train --out runs/first
        cbo train --out runs/psa --system psa --steps 200 --weights structure=1
        cbo train --out runs/mine --system family.toml
        cbo train --out runs/first --resume
        cbo train --out runs/real --loop served --start runs/first
    """
    enable_compilation_cache()
    from cbo_cli.training.cluster import find_cluster
    from cbo_cli.training.session import Request, choose_folder, trained

    cluster = find_cluster(coordinator, num_processes, process_id)
    folder = choose_folder(out, resume)
    with trained(Request(folder, resume, flags, cluster, variable_shards, jobs, tensorboard)) as run:
        document = {
            "steps": run.progress.state.step,
            "resumed_from": run.resumed_from,
            "rollbacks": len(run.progress.rollbacks),
            "devices": run.mesh,
            "process_id": cluster.index,
        }
        if not cluster.writes:
            emit(as_json, document, "Done. Process 0 writes the run and reports on it.")
        elif not _report(run, folder, unseen, jobs, document, as_json) and require_improvement:
            raise typer.Exit(1)


def _report(
    run: "Finished",
    folder: Path,
    unseen: int | None,
    jobs: int | None,
    document: dict[str, Any],
    as_json: bool,
) -> bool:
    """Judge the policy, save and print the result, and return whether it improved with no alarm."""
    from cbo_cli.storage.files import write_atomically
    from cbo_cli.training.directory import CURVE, SUMMARY, RunDirectory
    from cbo_cli.training.summary import curve_png, summary_document, summary_table, summary_warnings
    from validation.improvement import measure_improvement

    config, state, directory = run.recipe.config, run.progress.state, RunDirectory(folder)
    if run.course:
        stages = [lesson.name for lesson in run.course.lessons]
    else:
        stages = [f"round {number + 1}" for number in range(config.rounds)]
    write_atomically(
        folder / CURVE, curve_png(directory.metrics.rows(), config.steps, stages, config.weights)
    )
    rival, tables = "the one that it started from" if config.start else "the untrained one", []
    note(f"Comparing the policy with {rival} and with random.")
    if run.course:
        unseen = unseen or (128 if run.recipe.systems else 2048)
        result = measure_improvement(config, run.course, state.carry.learner.params, state.units, unseen)
        summary = summary_document(result)
    else:
        from cbo_cli.processes import usable_cores
        from cbo_cli.training.served import rounds

        unseen = unseen or (rounds.UNSEEN_MEMBERS if run.recipe.family else rounds.UNSEEN_CAMPAIGNS)
        result, agreement = rounds.measure(run.recipe, state.carry.learner, unseen, jobs or usable_cores())
        summary = summary_document(result) | {"agreement": agreement}
        tables = rounds.agreement_tables(agreement)
    if config.classifier == "llm":
        summary["classifier_failures"] = failures = int(state.carry.learner.extra)
        if failures:
            warn(f"The llm classifier failed on {failures} of {state.step} batches, which used plain GRPO.")
    summary["alarms"] = alarms = [*run.alarms, *result.alarms(state.step, rival)]
    warn(*(alarm.message for alarm in alarms))
    directory.write_json(SUMMARY, plain_data(summary))
    for name in sorted(config.plugins.rewards):
        if config.weights.get(name) == 0:
            warn(f"The reward {name} has weight 0, so it did nothing. Give it one with --weights {name}=1.")
    for warning in summary_warnings(result, config.weights, rival):
        warn(warning)
    plugin = config.plugin_flags if config.network in config.plugins.networks else ()
    emit(
        as_json,
        {"out": folder, "learning_curve": folder / CURVE, **document, **summary},
        summary_table(result, bool(run.recipe.systems), "start" if config.start else "untrained"),
        *tables,
        copyable(
            f"Learning curve: {folder / CURVE}\nUse the policy with: --policy {command_line(folder, *plugin)}"
        ),
    )
    return result.improved and not alarms
