"""The inputs that the checkpoints of release 0.1.0 were trained on, rebuilt from today's state.

Their networks did not learn how much uncertainty is worth. A hand-written factor told them, and its
constants belong to those weights, so they never change.
"""

from core.arrays import Array, namespace
from core.policy.features import State

_CONTEXT_FEATURES = 9
_USUAL_TRIALS = 20
# These policies learned among observations, and would explore for too long where every knob is always set.
# There, so many trials left count in full, and further ones for this share.
_DESIGNED_TRIALS, _DESIGNED_SHARE = 6, 0.1


def inputs(state: State) -> State:
    xp, (ahead, urgency, aim) = namespace(state.context), state.context[:3]
    left, designed = 2 / urgency, state.context[_CONTEXT_FEATURES] == 1
    done = left * (1 - ahead) / (1 + ahead)
    shortened = xp.minimum(left, _DESIGNED_TRIALS + _DESIGNED_SHARE * (left - _DESIGNED_TRIALS))
    left = xp.where(designed, shortened, left)
    horizon = left + xp.minimum(done / 2, left)
    curiosity = (1 + 0.75 * aim) * xp.clip(horizon / _USUAL_TRIALS, 1, 1.6) ** 2

    def optimistic(deviations: float) -> Array:
        return xp.arcsinh(state.shortfall(deviations * curiosity) / 0.2)[:, None]

    means, uncertainties, others = (state.candidates[:, at:end] for at, end in ((0, 2), (4, 11), (11, 17)))
    timing = xp.stack([left / (left + done) * 2 - 1, 2 / left])
    return state._replace(
        candidates=xp.hstack([means, optimistic(1), optimistic(2), curiosity * uncertainties, others]),
        context=xp.concatenate([timing, state.context[2:_CONTEXT_FEATURES]]),
    )
