"""An ablation's folder: an ordinary run for each value and seed, each with the result of judging it.

Every run is trained by the code of `cbo train`, so it resumes exactly, and serves as a `--policy`.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import haiku as hk
import numpy as np

from cbo_cli.problems.problem_file import system_to_toml
from cbo_cli.storage.stored_policies import load_policy
from cbo_cli.terminal.output import plain_data
from cbo_cli.training.ablation.variants import Variant
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.config_file import Recipe, settings_of
from cbo_cli.training.directory import RunDirectory, load_run
from cbo_cli.training.monitor import require_tensorboard
from cbo_cli.training.served.collector import play_unseen
from cbo_cli.training.served.rounds import UNSEEN_CAMPAIGNS, starting_point
from cbo_cli.training.session import Request, read_start, trained
from core.errors import InputError
from core.learning import training
from core.learning.training import DivergedError
from core.policy.policies import Policy
from core.policy.trained import TrainedPolicy
from validation.ablation.runs import Run, Track, scores_of, signal_shares
from validation.scores import BRIER, F1, FINAL_REGRET, REGRET, Score

RESULT = "ablation.json"
UNSEEN_SYSTEMS = 128

_ALONE = Cluster()
_REAL_SCORES = {REGRET: "during", FINAL_REGRET: "final", BRIER: "brier", F1: "f1"}


@dataclass(frozen=True, eq=False)
class Judge:
    """The unseen campaigns of one seed, on which every variant is judged. `recipe` says what they are."""

    recipe: Recipe
    unseen: int
    jobs: int

    @property
    def is_real(self) -> bool:
        return self.recipe.config.loop == "served"

    @property
    def scores(self) -> tuple[Score, ...]:
        return tuple(_REAL_SCORES) if self.is_real else scores_of(self.recipe.config)

    @property
    def digest(self) -> str:
        """A digest of all that decides the campaigns. A result that was stored under another is not used."""
        config = self.recipe.config
        terms = [config.settings(), list(map(system_to_toml, self.recipe.systems)), self.unseen]
        return hashlib.sha256(json.dumps(terms).encode()).hexdigest()

    @cached_property
    def _track(self) -> Track:
        config, course = self.recipe.config, self.recipe.course()
        return Track(config, course, np.ones(0), course.unseen(config.seed, self.unseen))

    def __call__(self, recipe: Recipe, folder: Path, fault: str | None) -> Run:
        config, rows = recipe.config, list(RunDirectory(folder).metrics.rows())
        stored, spent = load_run(folder, config.plugins), sum(row["interventions"] for row in rows)
        if not self.is_real:
            return self._track.judged(config, [(spent, stored.params)], rows, fault, stored.units)
        policy = load_policy(str(folder), plugins=config.plugins)
        assert isinstance(policy, TrainedPolicy)
        # Knowing its family is part of what a run gains, as in the closing table of `cbo train`.
        last, first = self._real_scores(policy, replace(policy, params=_first_params(recipe), family=None))
        gain = sum(first[score.key] - last[score.key] for score in (REGRET, FINAL_REGRET))
        return Run(np.array([0, spent]), np.array([0, gain]), last, first, signal_shares(config, rows), fault)

    def _real_scores(self, *policies: Policy) -> list[dict[str, float]]:
        """Return each policy's mean scores."""
        return [
            {score.key: fmean(getattr(end, field) for end in ends) for score, field in _REAL_SCORES.items()}
            for ends in play_unseen(self.recipe, policies, self.unseen, self.jobs)
        ]


def _first_params(recipe: Recipe) -> hk.Params:
    if recipe.config.loop == "served":
        return starting_point(recipe, None, _ALONE).state.carry.learner.params
    return training.untrained(recipe.config, recipe.course()).learner.params


@dataclass(frozen=True)
class Ablation:
    out: Path
    variants: Sequence[Variant]
    seeds: Sequence[int]
    unseen: int | None
    jobs: int
    tensorboard: bool = False

    def judge(self, seed: int) -> Judge:
        """Judge on the first variant's campaigns, or in the real loop if any variant trains there."""
        served = [each for each in self.variants if each.recipe.config.loop == "served"]
        recipe = (served or self.variants)[0].seeded(seed)
        return Judge(recipe, self.unseen or (UNSEEN_CAMPAIGNS if served else UNSEEN_SYSTEMS), self.jobs)

    def folder(self, variant: Variant, seed: int) -> Path:
        return self.out / re.sub(r"[^\w=+.-]|\.$", "_", variant.name) / f"seed-{seed}"

    def check(self, resume: bool) -> None:
        """Refuse, before any work, what cannot be trained, and a folder that holds something else."""
        if resume and not self.out.is_dir():
            raise InputError(
                f"There is no ablation in {self.out}. Check --out, or drop --resume to start it."
            )
        if not resume and os.path.lexists(self.out):
            raise InputError(
                f"{self.out} already exists. Add --resume to finish it, or choose another --out."
            )
        if len({str(self.folder(each, 0)).casefold() for each in self.variants}) < len(self.variants):
            raise InputError(
                "--vary: two values would share a folder. Make them differ in a letter or a digit."
            )
        if self.tensorboard:
            require_tensorboard()
        for variant in self.variants:
            if variant.recipe.systems or variant.recipe.config.start:
                _first_params(variant.recipe)  # This checks them.
            for seed in self.seeds:
                if (folder := self.folder(variant, seed)).exists():
                    _check_run(folder, variant.seeded(seed))

    def run(self, variant: Variant, judge: Judge) -> Run:
        """Finish and judge a variant's run on the judge's seed, unless its result is stored."""
        seed = judge.recipe.config.seed
        recipe, folder, fault = variant.seeded(seed), self.folder(variant, seed), None
        if (stored := _read(folder / RESULT)) and stored[0] == judge.digest:
            return stored[1]
        if not folder.exists():  # Made from the recipe, since the files behind it may be edited meanwhile.
            folder.parent.mkdir(parents=True, exist_ok=True)
            RunDirectory(folder).create(recipe)
        jobs = self.jobs if recipe.config.loop == "served" else None
        request = Request(folder, True, _resuming_flags(recipe), _ALONE, None, jobs, self.tensorboard)
        alarms = []
        try:
            with trained(request) as finished:
                alarms = [alarm.message for alarm in finished.alarms]
        except DivergedError as error:
            fault = f"Seed {seed}: {error}"
        run = judge(recipe, folder, fault)._replace(outcomes=None, alarms=alarms)
        if not fault:  # A run that diverged is tried again, perhaps with --rollback.
            RunDirectory(folder).write_json(RESULT, {"campaigns": judge.digest, "run": plain_data(run)})
        return run


def _resuming_flags(recipe: Recipe) -> dict[str, Any]:
    return {"plugin": recipe.config.plugins, **vars(recipe.safeguards)}


def _check_run(folder: Path, recipe: Recipe) -> None:
    then = settings_of(read_start(RunDirectory(folder), _resuming_flags(recipe)).recipe)
    now = settings_of(recipe)
    if changed := [name for name, value in then.items() if value != now[name]]:
        raise InputError(
            f"The run in {folder} has another {', '.join(changed)}. "
            "Give the same flags to resume the ablation, or choose another --out."
        )


def _read(path: Path) -> tuple[str, Run] | None:
    if not path.exists():
        return None
    try:
        document: Mapping[str, Any] = json.loads(path.read_bytes())
        run = Run(**document["run"])
        return document["campaigns"], run._replace(
            spent=np.array(run.spent), gains=np.array(run.gains, float)
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Delete it to have its run judged again.") from error
