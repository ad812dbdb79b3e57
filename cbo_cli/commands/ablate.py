"""`cbo ablate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.train import Jobs, TensorBoard
from cbo_cli.commands.training_options import training_flags
from cbo_cli.host import command_line
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.storage.files import exclusive, write_atomically
from cbo_cli.storage.plots import plot_path
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, copyable, note
from core.errors import InputError
from validation.verdicts import Report

if TYPE_CHECKING:
    from validation.scores import Score

Vary = Annotated[
    list[str],
    typer.Option(
        metavar="SETTING=A,B,...",
        help="A setting of `cbo train`, or weights.REWARD, and its values. The first is the baseline.",
    ),
]
Better = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SCORE", help="Fail unless each other value clearly beats the first in it; repeatable."
    ),
]
NoWorse = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SCORE", help="Fail if another value is clearly behind the first in it; repeatable."
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder for all the runs. Default: a new one under runs/."),
]
Unseen = Annotated[
    int | None,
    typer.Option(min=2, max=100_000, help="Systems that judge each run. Default: 128; 40 if served."),
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Default: ablation.png in the folder.")]


@training_flags()
def ablate(
    vary: Vary,
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="Runs of each value, from --seed on.")] = 5,
    better: Better = None,
    no_worse: NoWorse = None,
    require_improvement: Annotated[
        bool,
        typer.Option(
            "--require-improvement", help="Fail also if a single run gains nothing or has an alarm."
        ),
    ] = False,
    out: Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish or extend the ablation in --out.")] = False,
    unseen: Unseen = None,
    plot: Plot = None,
    jobs: Jobs = None,
    tensorboard: TensorBoard = False,
    junit: JUnit = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Train with each value of one setting on several seeds, and compare the values in pairs.

    Each run is the one that `cbo train` makes with those flags and that seed. Exits 1 if a value does not
    learn, or fails --better or --no-worse. The scores are regret_during, final_regret, parent_brier,
    parent_f1, brier_during, and reward_NAME for a plugin's reward.

    Example:
        cbo ablate --vary entropy=0.2,0.01 --seeds 5 --out runs/entropy
        cbo ablate --vary weights.structure=0,1 --better brier_during --no-worse final_regret
    """
    if len(vary) > 1:
        raise InputError("--vary is given more than once. An ablation varies one setting; run one for each.")
    enable_compilation_cache()
    from cbo_cli.processes import usable_cores
    from cbo_cli.training.ablation import views
    from cbo_cli.training.ablation.folder import Ablation
    from cbo_cli.training.ablation.variants import variants_of
    from cbo_cli.training.session import choose_folder
    from validation.ablation.runs import race
    from validation.ablation.settings import compare, demands, every_run_check, learning_check
    from validation.gates.claims import judge

    setting, variants = variants_of(vary[0], flags)
    folder, first = choose_folder(out, resume), variants[0].recipe.config.seed
    ablation = Ablation(
        folder, variants, range(first, first + seeds), unseen, jobs or usable_cores(), tensorboard
    )
    last = ablation.judge(ablation.seeds[-1])
    if jobs and not last.is_real:
        raise InputError("--jobs does nothing in the compiled loop. Leave it out, or add --loop served.")
    demanded = _named("--better", better, last.scores), _named("--no-worse", no_worse, last.scores)
    finished: list[str] = []

    def tick(name: str, total: int) -> None:
        finished.append(name)
        note(f"Run {len(finished)} of {total} is judged: {name}.")

    with exclusive(folder):
        ablation.check(resume)
        image = plot_path(plot or folder / "ablation.png")
        try:
            arms = race(
                {each.name: each for each in variants}, ablation.seeds, ablation.judge, ablation.run, tick
            )
        except KeyboardInterrupt:
            note(f"To finish the ablation, repeat its command with --out {command_line(folder)} --resume.")
            raise
        write_atomically(image, views.ablation_png(setting, arms, last.scores))
    settings = compare(arms, last.scores)
    kinds = (learning_check, every_run_check) if require_improvement else (learning_check,)
    checks = [check(name, runs) for check in kinds for name, runs in arms.items()]
    checks += judge(list(demands(arms, *demanded)))
    alarms = [
        f"{name}, seed {seed}: {alarm}"
        for name, runs in arms.items()
        for seed, run in zip(ablation.seeds, runs, strict=True)
        for alarm in run.alarms
    ]
    entries = [
        {
            "value": variant.value,
            **vars(summary),
            "runs": [
                {"seed": seed, "out": ablation.folder(variant, seed), "gain": run.gains[-1], **run.scores}
                for seed, run in zip(ablation.seeds, arms[variant.name], strict=True)
            ],
        }
        for variant, summary in zip(variants, settings, strict=True)
    ]
    conclude(
        "ablate",
        Report(tuple(checks), tuple(alarms)),
        *views.setting_tables("Value", settings, last.scores),
        copyable(f"Intervals are 95%, over {seeds} training seeds.\nRuns: {folder}\nPlot: {image}"),
        as_json=as_json,
        junit=junit,
        extra={"setting": setting, "settings": entries, "out": folder, "plot": image},
    )


def _named(flag: str, keys: Sequence[str] | None, scores: Sequence["Score"]) -> list["Score"]:
    known = {score.key: score for score in scores}
    if unknown := [key for key in keys or () if key not in known]:
        raise InputError(f"{flag} {unknown[0]} is no score of this ablation. Use one of {', '.join(known)}.")
    return [known[key] for key in dict.fromkeys(keys or ())]
