"""The methods that the regret benchmark compares, and what identifies an edition of each."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import core
from core.errors import InputError
from core.policy.aims import Aim
from core.policy.policies import Policy, UpperBound, is_rule
from core.priors import PRIORS, Priors
from validation.regret.campaign import Method
from validation.regret.gaussian_networks import Regression
from validation.regret.suites import AIMED, INFORMED_BOTORCH, OURS, REGRESSION, STOCK_BOTORCH, VARIED, is_ours


@dataclass(frozen=True)
class Entrant:
    """A method under its name. `edition` changes whenever its results could."""

    name: str
    method: Method
    edition: str
    informed: bool = False  # Whether it is told the target's true ancestors.


def entrant(
    name: str,
    policy: str = OURS,
    aim: Aim = "balanced",
    warn: Callable[[str], object] | None = None,
    priors: Priors = PRIORS,
) -> Entrant:
    """`policy` runs as `pretrained`, and `warn` hears of its faults. The `priors` are those of `varied`."""
    if name == REGRESSION:
        return Entrant(name, Regression, _digest([Path(inspect.getfile(Regression))]))
    if not is_ours(name):
        return _peer(name)
    from validation.regret.ours import Causal

    return Entrant(name, *our_method(name, Causal, policy, aim, warn, priors))


def our_method(
    name: str, adapter: type, policy: str, aim: Aim, warn: Callable[[str], object] | None, priors: Priors
) -> tuple[Callable[..., Any], str]:
    """The method that runs this product through the class `adapter`, and its edition."""
    from cbo_cli.storage.stored_policies import aim_cautions, load_policy

    loaded, aim = load_policy(name if is_rule(name) else policy, warn), AIMED.get(name, aim)
    if warn and not is_rule(name):
        for caution in aim_cautions(loaded, aim):
            warn(caution)
    sources = [Path(inspect.getfile(adapter)), *sorted(Path(core.__file__).parent.rglob("*.py"))]
    method, edition = (
        partial(adapter, policy=loaded, aim=aim),
        f"{aim} {_digest(sources)} {policy_digest(loaded)}",
    )
    return (partial(method, priors=priors), f"{edition} {priors}") if name == VARIED else (method, edition)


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

        effort = STOCK if name in (STOCK_BOTORCH, INFORMED_BOTORCH) else ECONOMICAL
        method = partial(BoTorch, observations=name != "botorch-no-obs", effort=effort)
        return Entrant(name, method, metadata.version("botorch"), informed=name == INFORMED_BOTORCH)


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
