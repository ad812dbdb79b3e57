"""Comparing names and labels as people type them, and wording notices about them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad\x1a"))
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# How Excel stores a control character, such as a line break. It survives in exports made with pandas.
_ESCAPED_CONTROL = re.compile(r"_x000[9a-dA-D]_")
_FORMULA = re.compile(r"'*[=+\-@].")
_FEW = 5


def tidy(cell: str) -> str:
    """Remove stray spaces and line breaks, invisible characters, colour codes and `guard`'s apostrophe."""
    if "\x1b" in cell:
        cell = _COLOUR_CODE.sub("", cell)
    if "_x000" in cell:
        cell = _ESCAPED_CONTROL.sub(" ", cell)
    text = " ".join(unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).split())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if _FORMULA.match(text.strip()) else text


def fold(cell: str) -> str:
    """Return a key that is equal for spellings that differ only in case, spacing or character width."""
    return unicodedata.normalize("NFKC", tidy(cell)).casefold()


def words_of(name: str) -> str:
    """Split a name such as yieldSD, Yield_sd or yield (s.d.) into lower-case words, joined by spaces."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])", " ", name).replace("+/-", "±")
    undotted = re.sub(r"\b(\w)\.(?=\w\b)", r"\1", fold(spaced))
    return " ".join(re.findall(r"[^\W_]+|±", undotted))


def holds_smiles(name: str) -> bool:
    """Whether a column is named like `smiles` or `Ligand_SMILES`."""
    return words_of(name).rpartition(" ")[2] == "smiles"


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 120 else cell[:117] + "...")


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def listed_few(names: Sequence[str]) -> str:
    """List the first few of `names`, and count the rest."""
    shown = names if len(names) <= _FEW + 1 else names[:_FEW]
    return listed(shown) + f" and {len(names) - len(shown):,} more" * (len(shown) < len(names))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def nearest(name: str, names: Sequence[str]) -> str:
    """Return a sentence that offers the closest of `names` for the unknown `name`, or else lists them all."""
    folded = {fold(other): other for other in names if other}
    if close := difflib.get_close_matches(fold(name), folded, n=1):
        return f"Did you mean {quoted(folded[close[0]])}?"
    return f"The columns are {listed(folded.values())}."
