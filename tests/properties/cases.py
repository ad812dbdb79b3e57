"""One generated campaign with its answers, each worked out once, and the scales on which answers compare."""

import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest

from cbo_cli import Study
from core.problem import Problem
from tests.properties.campaigns import KINDS, generator, rows_of, system_of

SDS_WIDE = 3.29  # a 90% normal interval. A normal error is this many standard deviations once in 1,000.
PROBES = 40
BATCH = 3


def chosen(*kinds):
    """Seed 0 of these kinds, or of all. With `CBO_PROPERTY_SEEDS`, those seeds of every kind."""
    if wide := os.environ.get("CBO_PROPERTY_SEEDS"):
        return [(kind, seed) for seed in range(*map(int, wide.split(":"))) for kind in KINDS]
    return [(kind, 0) for kind in kinds or KINDS]


def on(*kinds):
    return pytest.mark.parametrize("case", chosen(*kinds), ids="{0[0]}-{0[1]}".format, indirect=True)


def width(estimate):
    return estimate.interval[1] - estimate.interval[0]


def error(value, centre, interval, least):
    """How far `value` is from `centre`, in the standard deviations that its side of the interval implies.

    That side counts as at least `least` long.
    """
    side = interval[1] - centre if value > centre else centre - interval[0]
    return (value - centre) / max(side, least) * SDS_WIDE / 2


@dataclass(frozen=True)
class Case:
    """A campaign, or the same one with another log, problem or seed for the fit."""

    kind: str
    seed: int
    rows: list
    problem: Problem
    fit_seed: int = 0

    @classmethod
    def of(cls, kind, seed):
        return cls(kind, seed, rows_of(kind, seed), system_of(kind, seed).problem)

    def __repr__(self):
        traits = ", ".join(sorted(self.system.traits))
        return f"{self.kind}-{self.seed} ({len(self.rows)} rows; {traits}; noise {self.system.noise:.3g})"

    def but(self, **changes):
        return replace(self, **changes)

    def random(self, purpose):
        return generator(self.kind, self.seed, purpose)

    @cached_property
    def system(self):
        return system_of(self.kind, self.seed)

    @cached_property
    def tenfold(self):
        return self.but(rows=rows_of(self.kind, self.seed, 10))

    @cached_property
    def study(self):
        return Study(self.rows, self.problem, seed=self.fit_seed, context=self.system.context)

    @cached_property
    def measured(self):
        return [row for row in self.rows if row["y"] != "FAILED"]

    @cached_property
    def resolution(self):
        """The standard error of the mean of all the rows. The log cannot show a smaller difference."""
        return self.system.noise / len(self.measured) ** 0.5

    def setting(self, row):
        return {name: row[name] for name in self.problem.knob_names}

    @cached_property
    def forecasts(self):
        """The options at random settings, which every variant of the campaign shares."""
        return self.study.predict(
            map(self.system.setting, self.system.scattered(PROBES, self.random("probes")))
        )

    @cached_property
    def errors(self):
        """How far the truth is from each of the `forecasts`, in its standard deviations."""
        return np.array(
            [
                error(
                    self.system.truth(each.setting), each.target.mean, each.target.interval, self.resolution
                )
                for each in self.forecasts
            ]
        )

    @cached_property
    def explanation(self):
        return self.study.explain()

    @cached_property
    def suggestions(self):
        return self.study.ask(BATCH)

    @cached_property
    def validation(self):
        return self.study.validate_model()
