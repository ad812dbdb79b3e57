"""Input format 1, which the earliest stored policies were trained on, computed from today's state.

Those networks did not learn how much to explore: a hand-written factor scaled their uncertainty features.
Their weights were fitted to that factor, so its constants must never change.
"""

from core.arrays import Array, namespace
from core.policy.features import State

_CONTEXT_FEATURES = 9
_USUAL_TRIALS = 20
# These policies were trained on campaigns with observations, and would explore for too long in a designed
# one. There, the first 6 trials left count in full, and each further one as a tenth.
_DESIGNED_TRIALS, _DESIGNED_SHARE = 6, 0.1


def inputs(state: State) -> State:
    xp, (ahead, urgency, aim) = namespace(state.context), state.context[:3]
    left, designed = 2 / urgency, state.context[_CONTEXT_FEATURES] == 1
    done = left * (1 - ahead) / (1 + ahead)
    shortened = xp.minimum(left, _DESIGNED_TRIALS + _DESIGNED_SHARE * (left - _DESIGNED_TRIALS))
    left = xp.where(designed, shortened, left)
    horizon = left + xp.minimum(done / 2, left)
    exploration = (1 + 0.75 * aim) * xp.clip(horizon / _USUAL_TRIALS, 1, 1.6) ** 2

    def upper_bound(deviations: float) -> Array:
        return xp.arcsinh(state.shortfall(deviations * exploration) / 0.2)[:, None]

    means, uncertainties, others = (state.candidates[:, at:end] for at, end in ((0, 2), (4, 11), (11, 17)))
    timing = xp.stack([left / (left + done) * 2 - 1, 2 / left])
    return state._replace(
        candidates=xp.hstack([means, upper_bound(1), upper_bound(2), exploration * uncertainties, others]),
        context=xp.concatenate([timing, state.context[2:_CONTEXT_FEATURES]]),
    )
