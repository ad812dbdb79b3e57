"""The methods that replay the tables, and what identifies an edition of each."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata

from cbo_cli.benchmarks.regret.methods import our_method, peer_imports
from core.policy.aims import Aim
from core.priors import PRIORS, Priors
from validation.regret.suites import OURS, is_ours
from validation.regret.tables.protocol import AFRESH, BAYBE_AFRESH, BAYBE_POOLED, BOTORCH, CHANCE
from validation.regret.tables.replay import RandomRows, Sight, TableMethod


@dataclass(frozen=True)
class TableEntrant:
    """A method under its name. `edition` changes whenever its results could."""

    name: str
    method: TableMethod
    sight: Sight
    edition: str


def table_entrant(
    name: str,
    policy: str = OURS,
    aim: Aim = "balanced",
    warn: Callable[[str], object] | None = None,
    all_columns: bool = False,
    priors: Priors = PRIORS,
) -> TableEntrant:
    """As `entrant` does. With `all_columns`, ours see every measured column; the peers never do."""
    if name == AFRESH or is_ours(name):
        from validation.regret.tables.ours import Designed

        method, edition = our_method(name, Designed, policy, aim, warn, priors)
        return TableEntrant(name, method, Sight(name != AFRESH, all_columns), f"{edition} {all_columns}")
    if name == CHANCE:
        return TableEntrant(name, RandomRows, Sight(), "")
    with peer_imports(name):
        if name == BOTORCH:
            from cbo_cli.benchmarks.peers.botorch_rows import BoTorchRows

            return TableEntrant(name, BoTorchRows, Sight(), metadata.version("botorch"))
        from cbo_cli.benchmarks.peers.baybe_peer import BayBE, pooled

        edition = f"{metadata.version('baybe')} {metadata.version('botorch')}"
        return TableEntrant(
            name, pooled if name == BAYBE_POOLED else BayBE, Sight(name != BAYBE_AFRESH), edition
        )
