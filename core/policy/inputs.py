"""The one builder of a policy's input, for simulated campaigns and real ones."""

from typing import NamedTuple, Protocol

from core.arrays import Array, namespace
from core.policy.features import Outlook, State, describe


class Posterior(Protocol):
    """What the state needs of a belief: a `Surrogate`, or the light model's posterior."""

    @property
    def edges(self) -> Array: ...

    @property
    def ancestors(self) -> Array: ...

    @property
    def noise(self) -> Array: ...


class Variables(NamedTuple):
    present: Array  # [variables] false for padding
    knobs: Array  # [variables]
    target: Array  # its index


class Pool(NamedTuple):
    """The candidates. See `Outlook` for the fields."""

    gains: Array
    sets: Array
    values: Array
    fresh: Array
    costs: Array = None


class Progress(NamedTuple):
    """How far the campaign has come. See `Outlook` for the fields."""

    tried: Array
    rows: Array
    trials_done: Array
    trials_left: Array
    aim: Array
    best_measured: Array = 0.0
    usual_values: Array = 0.0
    always_set: Array = 0.0
    no_repeats: Array = False
    budgeted: Array = False
    planned: Array = 0
    still_to_plan: Array = 0


def state_of(posterior: Posterior, variables: Variables, pool: Pool, progress: Progress) -> State:
    xp = namespace(pool.gains)
    outlook = Outlook(
        noise=xp.asarray(posterior.noise),
        edges=posterior.edges,
        ancestors=posterior.ancestors,
        present=variables.present,
        knobs=variables.knobs,
        target=xp.arange(len(variables.knobs)) == variables.target,
        **pool._asdict(),
        **progress._replace(trials_left=xp.maximum(progress.trials_left, 1))._asdict(),
    )
    return describe(outlook)
