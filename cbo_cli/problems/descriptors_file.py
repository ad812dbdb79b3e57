"""Reading the table that describes the labels of a knob or context, in any format of a log."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import merge_notices, mostly_words, read_column
from cbo_cli.logs.spelling import is_gap
from cbo_cli.logs.tables.sources import about_file, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, holds_smiles, listed_few, quoted, tidy
from core.errors import InputError
from core.messages import Message
from core.problem import Descriptors
from core.problem.parts import MOST_DESCRIPTORS

Numbers = dict[str, NDArray[np.float64]]


def read_descriptors(path: Path, name: str, choices: Collection[str] = ()) -> Descriptors:
    """Read the descriptors of the knob or context `name`: a column of labels, then numbers or SMILES.

    RDKit is used only if the table has no numbers, so that no answer depends on whether it is installed. Each
    of `choices` must have a row, whose label takes that spelling.
    """
    notices: list[str] = []
    table = read_table(path, (name, "smiles"), notices, lookup=True)
    if not len(table):
        raise InputError(f"{path} holds no descriptors. It needs a header, and a row for each label.")
    if len(table) > MOST_DESCRIPTORS:
        raise InputError(f"{path} has {len(table):,} labels; keep at most {MOST_DESCRIPTORS:,}.")
    folded = list(map(fold, table.names))
    key = folded.index(fold(name)) if fold(name) in folded else 0
    labels = _respelled(table, key, _labels(table, key), choices)
    named = [at for at, heading in enumerate(table.names) if holds_smiles(heading)]
    structures = [at for at in named if at != key] or named
    numbers = _numbers(table, {key, *structures}, notices)
    if numbers and structures and key not in structures:
        notices.append(
            Message("Used the numbers, not the SMILES.", "For RDKit's descriptors, remove the numbers.")
        )
    elif structures and not numbers:
        if len(structures) > 1:
            found = listed_few([table.names[at] for at in structures])
            raise InputError(f"{path} has SMILES in {found}. Keep one column; a dot joins several molecules.")
        numbers = _from_smiles(table, structures[0], notices)
    if not numbers:
        raise InputError(f"{path} needs columns of numbers, or a column `smiles`, after its labels.")
    values = np.column_stack(list(numbers.values()))
    if blank := [labels[row] for row in np.flatnonzero(np.isnan(values).all(1))]:
        notices.append(f"Nothing describes {listed_few(blank)}.")
    said = about_file(str(path), merge_notices(notices))
    return Descriptors(name, labels, tuple(numbers), values, str(path), said)


def _labels(table: Table, key: int) -> tuple[str, ...]:
    """Return the label of each row. Words such as NA and None are labels here."""
    rows: dict[str, int] = {}
    for row, label in enumerate(map(tidy, table.cells(key))):
        if not label:
            raise InputError(f"{table.place(row, key)}: the label is blank. Fill it in, or delete the row.")
        if rows.setdefault(label, row) != row:
            raise InputError(
                f"{table.place(row, key)}: {quoted(label)} is in row {table.lines[rows[label]]} already. "
                "Keep one row for each label."
            )
    return tuple(rows)


def _respelled(table: Table, key: int, labels: tuple[str, ...], choices: Collection[str]) -> tuple[str, ...]:
    """Spell the labels as `choices` do, where they differ only in spacing or, except for SMILES, in case."""
    alike = tidy if holds_smiles(table.names[key]) else fold
    spelled, chosen = dict(zip(labels, labels, strict=True)), set(choices)
    spare = {alike(label): label for label in labels if label not in chosen}
    for choice in (choice for choice in choices if choice not in spelled):
        if (label := spare.pop(alike(choice), None)) is None:
            raise InputError(
                f"{table.label} has no row for {quoted(choice)} among its labels, which are "
                f"{listed_few(labels)}. Add one, or drop that choice."
            )
        spelled[label] = choice
    return tuple(spelled.values())


def _numbers(table: Table, taken: Collection[int], notices: list[str]) -> Numbers:
    """Read the columns that hold numbers. One of words, such as suppliers, is left out."""
    numbers: Numbers = {}
    worded = []
    for index, name in enumerate(table.names):
        if index in taken or not table.packed[index].strip("\0 "):
            continue
        if not name or name.startswith("Unnamed: "):
            notices.append(f"Left out column {index + 1}, which has no name.")
            continue
        if name in numbers:
            raise InputError(f"{table.label}: two columns are named {quoted(name)}. Rename one.")
        try:
            values = read_column(table, index, True, notices).values
        except InputError:
            if not mostly_words(table, index):
                raise
            worded.append(name)
        else:
            numbers |= {} if np.isnan(values).all() else {name: values}
    if worded:
        notices.append(f"Left out {listed_few(worded)}: text, not numbers.")
    return numbers


def _from_smiles(table: Table, index: int, notices: list[str]) -> Numbers:
    """Work out descriptors with RDKit. A label without SMILES, such as "no additive", gets none."""
    try:
        from cbo_cli.problems.molecules import NAMES, describe, molecule
    except ImportError as error:
        raise InputError(
            f"{table.label} has SMILES and no numbers, which needs RDKit: install the `chem` extra, as in "
            '`pip install ".[chem]"` in cbo\'s folder. Or give numbers.'
        ) from error
    cells = list(map(tidy, table.cells(index)))
    molecules = {row: molecule(smiles) for row, smiles in enumerate(cells) if not is_gap(smiles)}
    for row, parsed in molecules.items():
        if parsed is None:
            raise InputError(
                f"{table.place(row, index)}: {quoted(cells[row])} is not valid SMILES. Correct the cell, or "
                "empty it."
            )
    values = np.full((len(table), len(NAMES)), np.nan)
    values[list(molecules)] = describe(list(filter(None, molecules.values())), notices)
    return {name: column for name, column in zip(NAMES, values.T, strict=True) if not np.isnan(column).all()}
