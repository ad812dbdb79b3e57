"""Descriptors of molecules from their SMILES. Importing this module needs RDKit, from the `chem` extra."""

import io
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

import numpy as np
import rdkit
from numpy.typing import NDArray
from rdkit import Chem, rdBase
from rdkit.Chem.Descriptors import CalcMolDescriptors, descList

from cbo_cli.runtime import cache_directory
from cbo_cli.storage.files import write_atomically
from core.errors import InputError, RunError

# Ipc grows exponentially with a molecule's size. AvgIpc holds the same information.
NAMES = tuple(name for name, _ in descList if name != "Ipc")

_FEWEST_CACHED = 50  # molecules, each of which takes about 5 ms
_DECIMALS = 6  # Beyond these, a value depends on the order in which the SMILES lists the atoms.


def molecule(smiles: str) -> Chem.Mol | None:
    """Parse a SMILES string, or return None if it is not valid."""
    strict = Chem.SmilesParserParams()
    strict.parseName = False  # type: ignore[assignment]  # Otherwise "CC O" is ethane, named O.
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles, strict) if smiles.isascii() else None


def describe(molecules: Sequence[Chem.Mol], notices: list[str]) -> NDArray[np.float64]:
    """Return the descriptors `[molecules, NAMES]`, with NaN where RDKit has none, as for some metals."""
    if len(molecules) < _FEWEST_CACHED:
        return _computed(molecules)
    key = repr((rdkit.__version__, NAMES, _DECIMALS, [Chem.MolToSmiles(each) for each in molecules]))
    path = cache_directory() / "molecules" / f"{sha256(key.encode()).hexdigest()}.npy"
    with suppress(OSError, ValueError, EOFError):  # An entry that is absent or damaged is made anew.
        return np.load(path).reshape(len(molecules), len(NAMES))
    values, stored = _computed(molecules), io.BytesIO()
    np.save(stored, values)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, stored.getvalue())
    except (OSError, InputError, RunError):
        notices.append(
            f"Cannot write to the cache {path.parent}, so RDKit runs afresh each time. Set CBO_CACHE_DIR to "
            "a writable folder."
        )
    return values


def _computed(molecules: Sequence[Chem.Mol]) -> NDArray[np.float64]:
    with rdBase.BlockLogs(), np.errstate(all="ignore"):
        rows = [CalcMolDescriptors(each, missingVal=np.nan) for each in molecules]
        values = np.array([[row[name] for name in NAMES] for row in rows], float).round(_DECIMALS)
    return np.where(np.isfinite(values), values, np.nan).reshape(len(molecules), len(NAMES))
