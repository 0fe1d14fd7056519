"""Exact arithmetic, and Python in a sandbox."""

import ast
import decimal
import operator
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from surestep.state.base import shorten
from surestep.state.cuts import end_of
from surestep.state.errors import ToolError
from surestep.tools.contract import Options, Tool, tool
from surestep.tools.extras import require

_DERIVED: Options = {"group": "calculation", "returns": "derived", "sends": False}
_PRINTED_BYTES = 1_000_000
_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
_RAISED = re.compile("[⁻⁰¹²³⁴-⁹]+")
_OPERATORS: dict[type, Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "abs": abs,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sqrt": Decimal.sqrt,
    "round": lambda value, places=0: round(value, int(places)),
}


def calculation_tools(*, seconds: float = 5, memory: int = 256_000_000) -> list[Tool]:
    """A calculator, and Python that has `seconds` and `memory` bytes for each call."""
    require("assistant", "pydantic_monty")

    options: Options = {**_DERIVED, "timeout": seconds + 10, "concurrency": 4}

    @tool(effect="read", **options)
    def run_python(script: str) -> dict[str, Any]:
        """Run Python for logic, dates or text, such as sorted("cab"). No files or network."""
        return _run(script, seconds, memory)

    return [calculate, run_python]


@tool(effect="read", **_DERIVED)
def calculate(expression: Annotated[str, Field(max_length=10_000)]) -> str:
    """Work out arithmetic exactly, such as round(19.99 * 3 * 1.13, 2)."""
    text = unicodedata.normalize("NFKC", _RAISED.sub(r"**\g<0>", expression))
    text = text.translate(_SIGNS).strip()
    hint = f"Use numbers without separators or units, + - * / ** ( ) and {', '.join(_FUNCTIONS)}."
    if ", " in text and re.search(r"\d,\d{3}(?!\d)", text):
        raise ToolError("A comma may separate thousands here.", "arguments", hint)
    try:
        with decimal.localcontext(prec=50, rounding=decimal.ROUND_HALF_UP, Emax=300, Emin=-300):
            value = _evaluate(ast.parse(text, mode="eval").body, text)
        with decimal.localcontext(prec=34):
            return f"{value.normalize() + 0:f}"
    except ZeroDivisionError:
        raise ToolError("It divides by zero.", "arguments") from None
    except ArithmeticError:
        raise ToolError("The result is undefined or too large.", "arguments") from None
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise ToolError(f"Cannot read {shorten(text, 80)}.", "arguments", hint) from None


def _evaluate(node: ast.expr, text: str) -> Decimal:
    match node:
        case ast.Constant(value=int() | float()):
            return +Decimal(ast.get_source_segment(text, node) or "")
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(left, text), _evaluate(right, text))
        case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
            return _OPERATORS[type(unary)](_evaluate(operand, text))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_evaluate(argument, text) for argument in arguments))
    raise ValueError


def _run(script: str, seconds: float, memory: int) -> dict[str, Any]:
    """Runs a script in Monty: an interpreter in its own process, with no way to the host."""
    import pydantic_monty as monty

    printed = monty.CollectString(_PRINTED_BYTES)
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_memory=memory, max_total_sleep_secs=0
    )
    try:
        with monty.Monty(request_timeout=seconds + 2) as pool, pool.checkout(limits=limits) as box:
            value = box.feed_run(script, print_callback=printed)
    except monty.MontyError as error:
        hint = printed.output and f"It had printed: {end_of(printed.output, 500)}"
        raise ToolError(str(error), "arguments", hint) from None
    return {"printed": printed.output} | ({} if value is None else {"value": value})
