"""Drafting a commented problem file from a log."""

import csv
import io
import math
from collections.abc import Collection, Iterable, Iterator, Mapping

import tomli_w
from pyrsistent import pmap

from cbo_cli.logs.columns import Column
from cbo_cli.logs.load import Log
from cbo_cli.logs.roles.described import Described
from cbo_cli.logs.roles.results import likely_owner, spread_columns
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.objects import cell_text
from cbo_cli.logs.text import guard
from cbo_cli.storage.problem_schema import VERSION
from core.problem import Bound, Knob, Problem, Value

_WIDE = 30  # The draft offers a log scale for a range whose ends differ by this factor or more.


def draft_text(
    log: Log,
    unknown: Collection[str] = (),
    constants: Mapping[str, str] = pmap(),
    files: Mapping[str, str] = pmap(),
) -> str:
    """Return a problem file that states `log.problem`, with comments that show what else it could say.

    The `unknown` keys are left in a form that `read_problem` refuses, so that they cannot be overlooked.
    `constants` gives the value of each further column to offer as a knob, although it has not varied. `files`
    names the table of descriptors for each knob or context that has one.
    """
    problem, knobs = log.problem, _knobs(log, "knobs" in unknown, constants, files)
    sections = (
        _settings(log, unknown),
        knobs,
        _described_contexts(problem, files),
        _bounds(problem),
        _errors(log),
        _mixtures(problem),
        _options(log),
    )
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def descriptors_text(described: Described) -> str:
    """Return a table of descriptors as CSV. No cell of it is a formula to a spreadsheet."""
    columns = (
        [_cell(value, column.labels) for value in column.values.tolist()]
        for column in described.columns.values()
    )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(guard, (described.name, *described.columns)))
    for label, *cells in zip(described.labels, *columns, strict=True):
        # Alone in its row, a long label would be read as a remark.
        writer.writerow([guard(label), *(cells if any(cells) else ["NaN"] * len(cells))])
    return text.getvalue()


def _cell(value: float, labels: tuple[str, ...]) -> str:
    if math.isnan(value):
        return ""
    return guard(labels[int(value)]) if labels else cell_text(_plain(value))


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _settings(log: Log, unknown: Collection[str]) -> Iterator[str]:
    problem = log.problem
    task = "Settle each TODO, check the rest" if unknown else "Check each line"
    yield f"# A draft by `cbo init`. {task}, then: cbo suggest LOG --problem THIS_FILE"
    yield f"version = {VERSION}"
    if "target" in unknown:
        yield f"# target = {_toml(problem.target)}  # TODO: name what to optimise, and remove the first #"
    else:
        yield f"target = {_toml(problem.target)}"
    goal = '"?"  # TODO:' if "goal" in unknown else f'"{problem.goal}"  #'
    yield f'goal = {goal} "minimize", "maximize", or "match" with a value = 70'
    if problem.value is not None:
        yield f"value = {_toml(problem.value)}"
    if "designed" in unknown:
        yield 'designed = "?"  # TODO: true if every row set every knob; false if they were only observed'
    else:
        yield f"designed = {str(problem.designed).lower()}  # true: each row and suggestion sets every knob"
    if not problem.designed:
        yield "# max_set_size = 2  # the most knobs to set in one experiment"
    if problem.order is not None:
        yield f"order = {_toml(problem.order)}  # a guess: what orders the runs in time"
    if problem.context:
        yield f"context = {_array(problem.context)}  # a guess: known before a run, but never set"
    else:
        yield '# List what is known before a run but never set like this: context = ["lot"]'
    if problem.results:
        yield f"results = {_array(problem.results)}  # comes with or from the target, so never its cause"
    yield from _rules(problem)
    if problem.ignore:
        yield "\nignore = [  # columns that are not variables"
        yield from (f"    {_toml(name)},  # {log.left_out[name]}" for name in problem.ignore)
        yield "]"


def _rules(problem: Problem) -> Iterator[str]:
    """Yield commented-out examples of a constraint and an exclusion, using the problem's own knobs."""
    numeric = [knob for knob in problem.knobs if not knob.categorical][:2]
    if numeric:
        total = " + ".join(knob.name if knob.name.isidentifier() else f"`{knob.name}`" for knob in numeric)
        rule = f"{total} <= {sum(knob.high for knob in numeric):.6g}"
        yield f"# constraints = {_array([rule])}  # what every setting must keep, with <= or >="
    if listed := [knob for knob in problem.knobs if knob.choices][:2]:
        cells = ", ".join(f"{_key(knob.name)} = {_toml(knob.choices[0])}" for knob in listed)
        yield f"# exclude = [{{ {cells} }}]  # combinations never to suggest"
    yield '# Allow only the rows of a table like this: candidates = "allowed.csv"'


def _knobs(log: Log, unknown: bool, constants: Mapping[str, str], files: Mapping[str, str]) -> Iterator[str]:
    yield "[knobs]"
    if unknown:
        yield "# TODO: remove the # before each column that you can set. Any other may be a cause,"
        yield "# so list ids, rounds and forecasts under `ignore`, and side products under `results`."
    else:
        yield "# What can be set. Delete the line of anything that is only measured."
    yield "# Other forms: { range = [1, 4], integer = true, cost = 2 } and { choices = [...] }"
    yield "# A range can have step = 0.5. A knob that a whole batch must share can have per_batch = 1."
    yield "# Say where you expect the best value like this: { range = [60, 120], guess = 100 }"
    mixed = {name for mixture in log.problem.mixtures for name in mixture.knobs}
    for knob in log.problem.knobs:
        whole = Column(log.history.values[:, log.history.names.index(knob.name)]).whole
        entry = f"{_key(knob.name)} = {_knob(knob, whole)}"
        if knob.name in files:
            hint = "its rows are the choices: add any untried label there"
            entry = f"{_key(knob.name)} = {{ descriptors = {_toml(files[knob.name])} }}  # {hint}"
        yield from ("# " * unknown + line for line in entry.split("\n"))
        if 0 < _WIDE * knob.low <= knob.high and not (knob.scale or knob.choices or knob.name in mixed):
            yield f'#   A wide range. If ratios matter, write {{ range = {_ends(knob)}, scale = "log" }}'
    for name, value in constants.items():
        form = "[LOW, HIGH]" if spell(value) else f"{{ choices = [{_toml(value)}, ...] }}"
        yield f"# {_key(name)} = {form}  # only {_toml(value)} so far: what else could it be?"


def _ends(span: Knob | Bound) -> str:
    return _array(_plain(float(end)) for end in (span.low, span.high))


def _knob(knob: Knob, whole: bool) -> str:
    """Return a knob's entry in TOML. `whole` says that the log has only whole numbers for it."""
    ends = _ends(knob)
    if knob.step:
        step = _toml(int(knob.step) if knob.step.is_integer() else knob.step)
        scale = f", scale = {_toml(knob.scale)}" if knob.scale else ""
        return f"{{ range = {ends}, step = {step}{scale} }}  # a guess: the log has only such steps"
    if knob.scale and not knob.categorical:
        values = f"choices = {_array(knob.choices)}" if knob.choices else f"range = {ends}"
        return f"{{ {values}, scale = {_toml(knob.scale)} }}"
    if knob.categorical and len(_array(knob.choices)) > 80:
        return "{ choices = [\n" + "".join(f"    {_toml(choice)},\n" for choice in knob.choices) + "] }"
    if knob.choices:
        hint = "" if knob.categorical else f"  # or {ends}, to try values between these"
        return f"{{ choices = {_array(knob.choices)} }}{hint}"
    return ends + ("  # all whole numbers so far: is it an integer?" if whole else "")


def _described_contexts(problem: Problem, files: Mapping[str, str]) -> Iterator[str]:
    if names := [name for name in problem.context if name in files]:
        yield "[descriptors]  # what describes the labels of a context: add a row there for each new one"
        yield from (f"{_key(name)} = {_toml(files[name])}" for name in names)


def _bounds(problem: Problem) -> Iterator[str]:
    if problem.bounds:
        yield "[bounds]  # a guess: what a measured variable can physically be; inf is allowed"
        yield from (f"{_key(bound.name)} = {_ends(bound)}" for bound in problem.bounds)


def _errors(log: Log) -> Iterator[str]:
    """Yield the [errors] table, with a commented line for each ignored spread that might belong there."""
    problem, history = log.problem, log.history
    taken = (*problem.knob_names, *problem.context, *history.levels, *dict(problem.errors))
    measured = [name for name in (problem.target, *history.names) if name not in taken]
    spreads = [name for name in spread_columns((*history.names, *problem.ignore)) if name in problem.ignore]
    offers = [(owner, name) for name in spreads if (owner := likely_owner(name, measured))]
    if problem.errors or offers:
        yield "[errors]  # the column that holds a variable's standard error, in the variable's unit"
    for name, column in problem.errors:
        yield f"{_key(name)} = {_toml(column)}  # a guess: is it one standard error of the logged value?"
    for name, column in offers:
        yield f"# {_key(name)} = {_toml(column)}  # only if it is one standard error of the logged value"


def _mixtures(problem: Problem) -> Iterator[str]:
    for mixture in problem.mixtures:
        yield "[[mixtures]]  # these sum to the total throughout the log"
        yield f"knobs = {_array(mixture.knobs)}"
        yield f"total = {_toml(mixture.total)}"


def _options(log: Log) -> Iterator[str]:
    """Yield the [limits], [objectives] and [graph] tables, commented out where they are only examples."""
    problem, history = log.problem, log.history
    taken = (problem.target, *problem.knob_names, *problem.context, *history.levels)
    measured = next((name for name in history.names if name not in taken), "purity")
    yield (
        "# " * (not problem.limits) + "[limits]  # measured variables whose expected value must stay in range"
    )
    for limit in problem.limits:
        ends = f"min = {_toml(limit.low)}, max = {_toml(limit.high)}"
        yield f"{_key(limit.name)} = {{ {ends}, confidence = {_toml(limit.confidence)} }}"
    yield f"# {_key(measured)} = {{ min = 90 }}\n"
    yield "# [objectives]  # further goals, beside the target"
    yield f'# {_key(measured)} = "maximize"\n'
    yield "# [graph]  # what you know, cause first"
    yield f"# required = [{_array((problem.knob_names[0], problem.target))}]"
    yield f"# forbidden = [{_array((problem.target, problem.knob_names[0]))}]"
    if not problem.designed:
        pair = _array((problem.knob_names[0], problem.target))
        yield f"# confounded = [{pair}]  # pairs that share a cause which the log does not record"


def _toml(value: Value) -> str:
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _array(values: Iterable[Value]) -> str:
    return f"[{', '.join(map(_toml, values))}]"
