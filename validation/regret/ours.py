"""This product as a benchmark method: the same belief, question and recommendation that a user gets."""

import math
from dataclasses import dataclass

from core.campaign.state import Campaign
from core.history import History
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.priors import PRIORS, Priors
from core.problem import Problem
from validation.regret.campaign import Choice


@dataclass(frozen=True)
class Causal:
    """Each decision starts from the history, as `cbo suggest` does."""

    problem: Problem
    seed: int
    policy: Policy
    aim: Aim = "balanced"
    priors: Priors = PRIORS

    def propose(self, history: History, trials_left: int) -> Choice:
        (option,) = self._campaign(history).ask(aim=self.aim, trials_left=trials_left).options
        return Choice(option.setting, None if math.isnan(option.target.mean) else option.target.interval)

    def conclude(self, history: History) -> Choice:
        campaign = self._campaign(history)
        (option,) = campaign.recommend().options
        return Choice(option.setting, option.target.interval, campaign.belief.parents())

    def _campaign(self, history: History) -> Campaign:
        return Campaign(self.problem, history, self.policy, self.seed, self.priors)
