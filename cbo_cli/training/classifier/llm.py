"""Labelling each batch's interventions by approach, with a language model and a cache of its answers."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import numpy as np
from numpy.typing import NDArray

from cbo_cli.runtime import cache_directory
from cbo_cli.storage.files import write_atomically
from cbo_cli.training.classifier.messages import Groups, UnansweredError, describe, labels_of, question
from cbo_cli.training.classifier.service import Service
from cbo_cli.training.config_file import Recipe
from core.errors import InputError, RunError
from core.learning import engine
from core.learning.algorithms import weighted
from core.learning.types import Batch, Plan

VERSION = 1

_GROUPS_A_REQUEST = 8
_REQUESTS_AT_ONCE = 4


@dataclass(frozen=True)
class AnswerCache:
    """Answers on disk. A resumed run finds those of the steps that it redoes, and so redoes them exactly."""

    folder: Path
    source: tuple[str, ...]  # who answers: the URL and the model
    warn: Callable[[str], object]

    def path(self, groups: Groups) -> Path:
        """Name the file by a hash that includes the version, so that no other version is ever read."""
        asked = json.dumps([VERSION, self.source, question(groups)])
        return self.folder / f"{hashlib.sha256(asked.encode()).hexdigest()}.json"

    def load(self, groups: Groups) -> list[list[int]] | None:
        try:
            return labels_of(self.path(groups).read_text("utf-8", "replace"), groups)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, UnansweredError):
            self.warn(f"An answer in the cache {self.folder} could not be read, so it was asked for again.")
            return None

    def save(self, groups: Groups, labels: list[list[int]]) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path(groups), json.dumps({"version": VERSION, "groups": labels}).encode())
        except (OSError, InputError, RunError):
            self.warn(
                f"Cannot write to the cache {self.folder}, so a resumed run will ask again and may differ. "
                "Set CBO_CACHE_DIR to a writable folder."
            )


@dataclass(frozen=True)
class LlmClassifier:
    """An `engine.Classifier` that asks a language model. Unless it is `strict`, a failure only warns."""

    service: Service
    cache: AnswerCache
    strict: bool
    warn: Callable[[str], object]

    def __call__(self, plan: Plan, batch: Batch) -> NDArray:
        batch = jax.device_get(batch)
        sets, values = (
            weighted.chosen(plan, batch, table) for table in (batch.states.sets, batch.states.values)
        )
        members = [list(map(describe, *group)) for group in zip(sets, values, strict=True)]
        distinct = [sorted(set(group)) for group in members]
        try:
            answers = self._labels(distinct)
        except UnansweredError as error:
            if self.strict:
                raise RunError(
                    f"The llm classifier failed: {error}. Resume with --no-strict-classifier to use plain "
                    "GRPO for such a batch."
                ) from error
            self.warn(f"The llm classifier failed: {error}. Each batch that it fails on uses plain GRPO.")
            return np.full(sets.shape[:2], -1, np.int32)
        tables = (dict(zip(*pair, strict=True)) for pair in zip(distinct, answers, strict=True))
        return np.array(
            [[table[text] for text in group] for table, group in zip(tables, members, strict=True)], np.int32
        )

    def _labels(self, groups: Groups) -> list[list[int]]:
        requests = [groups[at : at + _GROUPS_A_REQUEST] for at in range(0, len(groups), _GROUPS_A_REQUEST)]
        answers = list(map(self.cache.load, requests))
        fresh = iter(
            self._ask([request for request, known in zip(requests, answers, strict=True) if not known])
        )
        return [labels for known in answers for labels in known or next(fresh)]

    def _ask(self, requests: Sequence[Groups]) -> list[list[list[int]]]:
        """Send the requests in parallel, and cache each answer. A failure or Ctrl-C cancels the rest."""
        answers, cancelled = [], threading.Event()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            try:
                replies = pool.map(partial(self.service.labels, cancelled=cancelled), requests)
                for request, labels in zip(requests, replies, strict=True):
                    self.cache.save(request, labels)
                    answers.append(labels)
            finally:
                cancelled.set()
                for notice in tuple(self.service.notices):
                    self.warn(notice)
        return answers


@contextmanager
def classifying_step(recipe: Recipe, devices: int, warn: Callable[[str], object]) -> Iterator[engine.Step]:
    """Yield a replacement for `engine.step` that asks the language model about each batch."""
    config, safeguards = recipe.config, recipe.safeguards
    if devices > 1:
        raise InputError(f"--classifier llm trains on one device, not {devices}. Use --classifier local.")
    with Service(config.classifier_model, config.classifier_url, safeguards.classifier_timeout) as service:
        cache = AnswerCache(cache_directory() / "classifier", (service.url, service.model), warn)
        classify = LlmClassifier(service, cache, safeguards.strict_classifier, warn)
        yield partial(engine.step_in_halves, classify=classify)
