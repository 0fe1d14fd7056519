"""Sums that a model writes out in its reply, such as `2 × $143 - $62 = $224`, worked out again."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice
from typing import NamedTuple

from surestep.tools.values.numbers import DATE, numbers, spell

_SUMS, _LINE_CHARS = 50, 1000
_SIGNS = {"×": "*", "x": "*", "÷": "/", "of": "*", "\\times": "*"}
_PIECE = re.compile(r"[0-9][0-9.,']*+%?|[-+*/×÷()]|\\times|\bx\b|(?<=% )of\b|[a-z][\w-]*+")
_ASIDE = re.compile(r"\*\*|\\[()]|\([^-+*/×÷()]*[^\W\d][^-+*/×÷()]*\)")
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class Working(NamedTuple):
    written: str
    inputs: list[Decimal]
    results: set[Decimal]
    """Exact, and to the cent."""


def workings(folded: str) -> Iterator[Working]:
    """The sums on either side of each `=`. The result that the model claims is not believed."""
    lines = (line for line in folded.splitlines() if "=" in line and len(line) <= _LINE_CHARS)
    sides = (side for line in lines for side in re.split(r"[=:;|。]|[.,] ", DATE.sub(" ", line)))
    for side in islice(filter(re.compile("[0-9]").search, sides), _SUMS):
        pieces = _pieces(_ASIDE.sub(" ", side))
        # What comes before a sum, such as a bullet or "for 2 people", is no part of it.
        found = (_worked_out(pieces[start:]) for start in range(min(len(pieces), 8)))
        yield from islice(filter(None, found), 1)


def _pieces(side: str) -> list[str]:
    pieces = []
    for piece in _PIECE.findall(side):
        if piece[0].isdigit():
            pieces += [spell(n) + unit.strip("$") for n, unit in islice(numbers(piece), 1)]
        elif (sign := _SIGNS.get(piece, piece)) in "+-*/()":
            pieces.append(sign)
    return pieces


def _worked_out(pieces: list[str]) -> Working | None:
    inputs = [Decimal(piece.rstrip("%")) for piece in pieces if piece[0].isdigit()]
    source = " ".join(f"({p[:-1]} / 100)" if p.endswith("%") else p for p in pieces)
    with suppress(SyntaxError, KeyError, ArithmeticError, RecursionError, MemoryError):
        if inputs[1:] and not re.search(r"[0-9)] \(", source):
            exact = abs(_value(ast.parse(source, mode="eval").body, source))
            cents = (exact * 100).to_integral(ROUND_HALF_UP) / 100
            written = " ".join(pieces).replace("*", "×").replace("( ", "(").replace(" )", ")")
            return Working(written, inputs, {exact, cents})
    return None


def _value(node: ast.expr, source: str) -> Decimal:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, source), _value(node.right, source))
    if isinstance(node, ast.Constant):
        return Decimal(source[node.col_offset : node.end_col_offset])
    raise SyntaxError
