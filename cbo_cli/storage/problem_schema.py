"""The keys of problem and system files, and their types. docs/problems.md gives their meaning.

A key of `ProblemFile` or `KnobTable` that is also a field of `Problem` or `Knob` is read and written under
that name, so a new one needs only its line here. `cbo_cli.problems` converts those of another shape.
"""

import math
from typing import Annotated, Any

from msgspec import field

from cbo_cli.storage.toml_file import Names, Number, Switch, Table, Whole, wanted

VERSION = 1
GOALS = '"minimize" or "maximize", or "match" with a `value`'
TABLE_PATH = "the path of a table, in quotes"

Range = Annotated[tuple[Any, ...], wanted("[low, high]")]  # `problem_file` checks that it has two numbers.
Choice = Annotated[str | Number, wanted("text in quotes or a number", "Knob {name!r}: each choice")]
Guess = Annotated[str | Number, wanted("text in quotes or a number", "Knob {name!r}: each guess")]
Edge = Annotated[Names, wanted("a list of names", "Each edge in `{key}`")]
Edges = Annotated[tuple[Edge, ...], wanted('like [["cause", "effect"]]')]
Pair = Annotated[Names, wanted("a list of names", "Each pair in `{key}`")]
Pairs = Annotated[tuple[Pair, ...], wanted('like [["a", "b"]]')]


class KnobTable(Table, frozen=True):
    place = "in knob {name!r} (quote a name with dots)"
    label = "Knob {name!r}: `{key}`"

    range: Range | None = None
    choices: Annotated[tuple[Choice, ...] | None, wanted("a list")] = None
    integer: Switch | None = None
    cost: Number = 1.0
    scale: Annotated[str | None, wanted('"linear" or "log"')] = None
    step: Number | None = None
    per_batch: Whole | None = None
    guess: Annotated[str | Number | tuple[Guess, ...] | None, wanted("a number, a label or a list")] = None
    descriptors: Annotated[str | None, wanted(TABLE_PATH)] = None


class DescriptorsTable(Table, frozen=True):
    place = "in the descriptors of {name!r}"
    label = "Descriptors of {name!r}: `{key}`"

    columns: Names
    values: Annotated[
        dict[str, Annotated[tuple[Number, ...], wanted("a list of numbers", "{outer}: the row {name!r}")]],
        wanted("a table of LABEL = [numbers]"),
    ]


class GraphTable(Table, frozen=True):
    place = "in [graph]"
    label = "`{key}` in [graph]"

    required: Edges = ()
    forbidden: Edges = ()
    confounded: Pairs = ()


class LimitTable(Table, frozen=True):
    place = "in the limit on {name!r}"
    label = "Limit on {name!r}: `{key}`"

    min: Number = -math.inf
    max: Number = math.inf
    confidence: Number | None = None


class ObjectiveTable(Table, frozen=True):
    place = "in the objective {name!r}"
    label = "Objective {name!r}: `{key}`"

    goal: Annotated[str, wanted(GOALS)]
    value: Number | None = None


class MixtureTable(Table, frozen=True):
    place = "in [[mixtures]]"
    label = "A mixture's `{key}`"

    knobs: Names
    total: Number


KnobEntry = Annotated[
    Range | KnobTable, wanted("[low, high] or a table with `range` or `choices`", "Knob {name!r}")
]
LimitEntry = Annotated[LimitTable, wanted("like { min = 90 }", "Limit on {name!r}")]
BoundEntry = Annotated[
    tuple[Annotated[Number, wanted("a number, or inf", "{outer}: each end")], ...],
    wanted("[low, high]", "Bounds of {name!r}"),
]
MixtureEntry = Annotated[MixtureTable, wanted("a table", "Each mixture")]
ObjectiveEntry = Annotated[
    str | ObjectiveTable,
    wanted('"minimize", "maximize" or like { goal = "match", value = 7 }', "Objective {name!r}"),
]
Inequality = Annotated[str, wanted('in quotes, like "a + b <= 10"', "Each constraint")]
Excluded = Annotated[
    str | Number | tuple[str | Number, ...],
    wanted("text in quotes, a number or a list of them", "In `exclude`, {name!r}"),
]
Combination = Annotated[
    dict[str, Excluded], wanted('like { solvent = "THF", base = "NaH" }', "Each entry of `exclude`")
]
ErrorEntry = Annotated[str, wanted("the name of a column, in quotes", "In [errors], {name!r}")]
DescriptorsEntry = Annotated[str | DescriptorsTable, wanted(TABLE_PATH, "In [descriptors], {name!r}")]
Formula = Annotated[str, wanted("a formula in quotes", "The equation for {name!r}")]
Parameter = Annotated[str | Number, wanted("a formula in quotes or a number", "The parameter {name!r}")]
FORMULAS = 'a table of NAME = "formula"'


class ProblemFile(Table, frozen=True, kw_only=True):
    """A whole problem file: plain keys, then tables from `knobs` on. With `equations` it is a system file."""

    version: Whole = VERSION
    target: Annotated[str, wanted("the name of a variable, in quotes")]
    goal: Annotated[str, wanted(GOALS)]
    value: Number | None = None
    max_set_size: Whole | None = None
    designed: Switch = False
    ignore: Names = ()
    context: Names = ()
    results: Names = ()
    order: Annotated[str | None, wanted("the name of a column, in quotes")] = None
    candidates: Annotated[str | None, wanted(TABLE_PATH)] = None
    constraints: Annotated[tuple[Inequality, ...], wanted('a list, like ["a + b <= 10"]')] = ()
    exclude: Annotated[
        tuple[Combination, ...], wanted('a list, like [{ solvent = "THF", base = "NaH" }]')
    ] = ()
    hidden: Names | None = None
    knobs: Annotated[dict[str, KnobEntry], wanted("a [knobs] table")] = field(default_factory=dict)
    graph: Annotated[GraphTable, wanted("a [graph] table")] = GraphTable()
    limits: Annotated[dict[str, LimitEntry], wanted("a [limits] table")] = field(default_factory=dict)
    bounds: Annotated[dict[str, BoundEntry], wanted("a [bounds] table")] = field(default_factory=dict)
    objectives: Annotated[dict[str, ObjectiveEntry], wanted("an [objectives] table")] = field(
        default_factory=dict
    )
    errors: Annotated[dict[str, ErrorEntry], wanted("an [errors] table")] = field(default_factory=dict)
    descriptors: Annotated[
        dict[str, DescriptorsEntry], wanted('a [descriptors] table, with lines like ligand = "ligands.csv"')
    ] = field(default_factory=dict)
    mixtures: Annotated[tuple[MixtureEntry, ...], wanted("[[mixtures]] tables")] = ()
    parameters: Annotated[dict[str, Parameter] | None, wanted(FORMULAS, "[parameters]")] = None
    equations: Annotated[dict[str, Formula] | None, wanted(FORMULAS, "[equations]")] = None


PLAIN_KEYS = ProblemFile.__struct_fields__[: ProblemFile.__struct_fields__.index("knobs")]
