"""Beliefs that know how a single run is distributed, so that a window can meet a closed form."""

from dataclasses import dataclass, replace

import numpy as np

from core.belief.surrogate import SingleRuns
from tests.support.known_beliefs import Known, known_belief


@dataclass(frozen=True)
class KnownRuns(Known):
    """Every output has Gaussian noise of `run_sd`, in the user's units, give or take a log sd of `doubt`."""

    run_sd: float = 0.1
    doubt: float = 0.0

    @property
    def edges(self):
        return self.confounded

    def single_runs(self, points, given, cuts, generator=None):
        means = self.draws(points, generator)[..., 2::4]
        factors = np.exp(self.doubt * np.random.default_rng(0).standard_normal(means.shape[2]))
        sds = factors * self.run_sd / self.inputs.data.scale[list(self.inputs.outputs), None, None]
        return SingleRuns(means, sds**2 + 0 * means, (cuts[..., None, None] - means) / sds)

    def runs(self, points, given, observed):
        runs = self.single_runs(points, given, np.zeros((0, len(self.inputs.outputs))))
        return runs.means, runs.variances.mean(2)


def known_runs(problem, outputs, noise=0.1, doubt=0.0, rows=100, **options):
    belief = known_belief(problem, outputs, rows=rows, **options)
    return replace(belief, surrogate=KnownRuns(**vars(belief.surrogate), run_sd=noise, doubt=doubt))
