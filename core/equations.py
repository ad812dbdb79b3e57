"""The equation language: a parser of arithmetic, draws and labels only, and an evaluator."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from types import ModuleType

from core.arrays import Array
from core.errors import InputError

MAX_LENGTH = 10_000
MAX_NESTING = 50

DRAWS = ("normal", "uniform", "laplace")
_UNARY = ("sin", "cos", "tanh", "exp", "log", "sqrt", "abs", "sigmoid")
_OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power"}
_FOLDS = {"min": "minimum", "max": "maximum"}
_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|`(?P<quoted>[^`]+)`"
    r"""|(?P<label>"[^"]*"|'[^']*')|(?P<symbol>\*\*|==|\S))"""
)


@dataclass(frozen=True)
class Instruction:
    """Push a number or a variable, or apply `operation` to the top `arity` values of the stack."""

    operation: str
    arity: int = 0
    operand: float | str = 0.0


@dataclass(frozen=True)
class Equation:
    """A parsed right-hand side, as a postfix program, so that evaluation needs no recursion."""

    text: str
    program: tuple[Instruction, ...]

    @property
    def inputs(self) -> frozenset[str]:
        """The names of the variables that it reads."""
        return frozenset(str(step.operand) for step in self.program if step.operation == "variable")

    @property
    def draws(self) -> tuple[str, ...]:
        """The kind of each random draw, in the order in which `evaluate` asks for them."""
        return tuple(step.operation for step in self.program if step.operation in DRAWS)

    def numbered(self, labels: Mapping[str, Sequence[object]]) -> "Equation":
        """Replace each label by its index among the `labels` of the variable that it is compared with."""
        program = list(self.program)
        for at, step in enumerate(program):
            if step.operation == "label":
                name = str(program[at - 1].operand)
                if name not in labels:
                    raise InputError(f"only a knob with text choices can stand before ==, and not {name!r}")
                if step.operand not in labels[name]:
                    choices = ", ".join(map(repr, labels[name]))
                    raise InputError(f"{name!r} is never {step.operand!r}; its choices are {choices}")
                program[at] = Instruction("number", operand=float(labels[name].index(step.operand)))
        return Equation(self.text, tuple(program))

    def as_index(self, count: int) -> "Equation":
        """Round the result down to an index among `count` labels."""
        least, most = (Instruction("number", operand=float(end)) for end in (0, count - 1))
        steps = (Instruction("floor", 1), least, Instruction("max", 2), most, Instruction("min", 2))
        return Equation(self.text, self.program + steps)


def parse(text: str) -> Equation:
    """Parse one right-hand side. A name that is not an identifier goes between backticks."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the equation has {len(text):,} characters; split it into parts of {MAX_LENGTH:,}")
    parser = _Parser(text)
    parser.sum(0)
    parser.expect("", "an operator (+ - * / **)")
    return Equation(text, tuple(parser.program))


class _Parser:
    """Recursive descent with the usual precedence: `-x ** 2` is `-(x ** 2)`, and `**` binds to the right."""

    def __init__(self, text: str) -> None:
        self.tokens = [
            (str(match.lastgroup), match[str(match.lastgroup)], match.start(str(match.lastgroup)) + 1)
            for match in _TOKEN.finditer(text.rstrip())
        ]
        self.tokens.append(("symbol", "", len(text) + 1))
        self.at = 0
        self.program: list[Instruction] = []

    def take(self, *symbols: str) -> str | None:
        """Consume and return the next token if it is one of `symbols`."""
        kind, token, _ = self.tokens[self.at]
        if kind != "symbol" or token not in symbols:
            return None
        self.at += 1
        return token

    def expect(self, symbol: str, wanted: str) -> None:
        if self.take(symbol) is None:
            _, token, position = self.tokens[self.at]
            found = repr(token) if token else "the end"
            raise InputError(f"expected {wanted} at character {position}, but found {found}")

    def sum(self, depth: int) -> None:
        self.product(depth)
        while symbol := self.take("+", "-"):
            self.product(depth)
            self.program.append(Instruction(symbol, 2))

    def product(self, depth: int) -> None:
        self.signed(depth)
        while symbol := self.take("*", "/"):
            self.signed(depth)
            self.program.append(Instruction(symbol, 2))

    def signed(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise InputError(
                f"the equation nests deeper than {MAX_NESTING}; move a part into its own variable"
            )
        if symbol := self.take("+", "-"):
            self.signed(depth + 1)
            if symbol == "-":
                self.program.append(Instruction("negative", 1))
            return
        self.atom(depth)
        if self.take("**"):
            self.signed(depth + 1)
            self.program.append(Instruction("**", 2))

    def atom(self, depth: int) -> None:
        kind, token, _ = self.tokens[self.at]
        if kind in ("symbol", "label"):
            self.expect("(", "a number, a name or '('")
            self.sum(depth + 1)
            self.expect(")", "')'")
            return
        self.at += 1
        if kind == "number":
            if not math.isfinite(float(token)):
                raise InputError(f"the number {token} is too large")
            self.program.append(Instruction("number", operand=float(token)))
        elif kind == "name" and self.take("("):
            self.call(token, depth + 1)
        else:
            self.program.append(Instruction("variable", operand=token))
            if self.take("=="):
                self.label()

    def label(self) -> None:
        kind, token, position = self.tokens[self.at]
        if kind != "label":
            raise InputError(f"expected a label in quotes at character {position}, as in solvent == 'water'")
        self.at += 1
        self.program += [Instruction("label", operand=token[1:-1]), Instruction("==", 2)]

    def call(self, name: str, depth: int) -> None:
        known = (*_UNARY, *_FOLDS, *DRAWS)
        if name not in known:
            raise InputError(f"unknown function {name!r}; use one of {', '.join(known)}")
        self.sum(depth)
        count = 1
        while self.take(","):
            self.sum(depth)
            count += 1
        self.expect(")", "',' or ')'")
        wanted = 1 if name in _UNARY else 2
        if count < wanted or (count > wanted and name not in _FOLDS):
            raise InputError(f"{name} takes {wanted} argument{'s' * (wanted > 1)}, not {count}")
        self.program.append(Instruction(name, count))


def evaluate(
    equation: Equation, values: Mapping[str, Array], draw: Callable[[str], Array], xp: ModuleType
) -> Array:
    """Compute the equation with the array library `xp`.

    `draw(kind)` supplies standard normal, uniform or Laplace noise. A negative spread gives NaN, like any
    other operation outside its domain.
    """
    stack: list[Array] = []
    for step in equation.program:
        arguments = [stack.pop() for _ in range(step.arity)][::-1]
        operation = step.operation
        if operation == "number":
            result = xp.asarray(step.operand)
        elif operation == "variable":
            result = values[str(step.operand)]
        elif operation in DRAWS:
            start, spread = arguments
            spread = spread - start if operation == "uniform" else spread
            result = start + xp.where(spread < 0, xp.nan, spread) * draw(operation)
        elif operation == "==":
            result = 1.0 * (arguments[0] == arguments[1])
        elif operation in _FOLDS:
            result = reduce(getattr(xp, _FOLDS[operation]), arguments)
        elif operation == "sigmoid":
            result = xp.exp(-xp.logaddexp(0.0, -arguments[0]))
        else:
            result = getattr(xp, _OPERATORS.get(operation, operation))(*arguments)
        stack.append(result)
    return stack.pop()
