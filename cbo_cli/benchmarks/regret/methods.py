"""The methods that the regret benchmark compares, and what identifies an edition of each."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

import core
from core.errors import InputError
from core.policy.aims import Aim
from core.policy.policies import Policy, UpperBound, is_rule
from validation.regret.campaign import Method
from validation.regret.gaussian_networks import Regression
from validation.regret.suites import OURS, PEERS, REGRESSION, RULES, STOCK_BOTORCH

DEFAULT_METHODS = (OURS, *RULES, *PEERS, REGRESSION)
METHODS = (*DEFAULT_METHODS, STOCK_BOTORCH)


@dataclass(frozen=True)
class Entrant:
    """A method under its name. `edition` changes whenever its results could."""

    name: str
    method: Method
    edition: str


def in_order(names: Iterable[str], usual: Sequence[str] = METHODS) -> tuple[str, ...]:
    """Ours, then the rules by their optimism, then the others in their `usual` order."""

    def place(name: str) -> tuple[int, float, str]:
        if is_rule(name) and name != "random":
            return 1, float(name.partition(":")[2] or 2 * (name == "ucb")), name
        return (0, 0, name) if name == OURS else (2, usual.index(name) if name in usual else -1, name)

    return tuple(sorted(set(names), key=place))


def entrant(
    name: str, policy: str = OURS, aim: Aim = "balanced", warn: Callable[[str], object] | None = None
) -> Entrant:
    """One of `METHODS`. `policy` is the one that runs as `pretrained`; `warn` hears of its faults."""
    if name in (*PEERS, STOCK_BOTORCH):
        return _peer(name)
    if name == REGRESSION:
        return Entrant(name, Regression, _digest([Path(inspect.getfile(Regression))]))
    from validation.regret.ours import Causal

    loaded, edition = our_policy(
        policy if name == OURS else name, aim, Causal, warn if name == OURS else None
    )
    return Entrant(name, partial(Causal, policy=loaded, aim=aim), edition)


def our_policy(
    policy: str, aim: Aim, adapter: type, warn: Callable[[str], object] | None
) -> tuple[Policy, str]:
    """The policy, and the edition of the method that runs it through the class `adapter`."""
    from cbo_cli.storage.stored_policies import aim_cautions, load_policy

    loaded = load_policy(policy, warn)
    if warn:
        for caution in aim_cautions(loaded, aim):
            warn(caution)
    sources = [Path(inspect.getfile(adapter)), *sorted(Path(core.__file__).parent.rglob("*.py"))]
    return loaded, f"{aim} {_digest(sources)} {policy_digest(loaded)}"


def policy_digest(policy: Policy) -> str:
    """A rule's name, or a digest of a network's weights: a run directory changes as training goes on."""
    if inspect.isfunction(policy):
        return policy.__name__
    if isinstance(policy, UpperBound):
        return policy.name
    import jax

    leaves = jax.tree.leaves(vars(policy))
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _peer(name: str) -> Entrant:
    """A peer's edition is its library's version alone, so that its results outlive changes to `core`."""
    with peer_imports(name):
        if name == "tpe":
            from cbo_cli.benchmarks.peers.tpe_peer import Tpe

            return Entrant(name, Tpe, metadata.version("optuna"))
        from cbo_cli.benchmarks.peers.botorch_peer import BoTorch
        from cbo_cli.benchmarks.peers.botorch_spaces import ECONOMICAL, STOCK

        effort = STOCK if name == STOCK_BOTORCH else ECONOMICAL
        method = partial(BoTorch, observations=name != "botorch-no-obs", effort=effort)
        return Entrant(name, method, metadata.version("botorch"))


@contextmanager
def peer_imports(name: str) -> Iterator[None]:
    """Turn a missing library into advice."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"The peer {name!r} cannot run ({error}). Install the `peers` extra, as in "
            '`pip install ".[peers]"`, or leave the peer out by naming the other methods with --method.'
        ) from error
