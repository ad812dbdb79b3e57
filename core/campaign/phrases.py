"""Numbers and lists as a sentence gives them."""

from collections.abc import Iterable

_MOST_NAMED = 4


def percent(chance: float) -> str:
    """A chance comes from a few hundred draws at most, so it is never given as nil or certain."""
    return "under 1%" if chance < 0.005 else "over 99%" if chance >= 0.995 else f"{chance:.0%}"


def joined(parts: Iterable[object], most: int = _MOST_NAMED) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    words = [str(part) for part in parts]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
