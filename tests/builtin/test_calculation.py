import sys
from pathlib import Path

import pytest

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin import calculation_tools

calculate, run_python = calculation_tools(seconds=0.3, memory=20_000_000)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("round(2.665, 2)", "2.67"),
        ("2^10 - 1", "1023"),
        ("（１９.９９ × 3）÷ 2", "29.985"),
        ("1 / 3 * 3", "1"),
        ("12345678901234567890.12 * 10", "123456789012345678901.2"),
        ("max(-1, sqrt(2.25)) + 10²", "101.5"),
        ("10⁶ + 2³² + 10⁻¹", "4295967296.1"),
    ],
)
def test_arithmetic_is_decimal(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        "1,234 + 1",
        "max(1,200, 950)",
        "15% * 2",
        "1/0",
        "9**9**9",
        "sqrt(-1)",
        "open('x')",
        "True",
        "-" * 9000 + "1",
    ],
)
def test_what_is_not_plain_arithmetic_is_sent_back(expression):
    with pytest.raises(ToolError) as refusal:
        calculate(expression)
    assert refusal.value.kind == "arguments"


def test_python_gives_what_it_printed_and_its_last_value():
    script = "from datetime import date\nprint('hi')\n(date(2024, 3, 1) - date(2024, 2, 1)).days"
    assert run_python(script) == {"printed": "hi\n", "value": 29}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("open('mine.txt').read()", "PermissionError"),
        ("open('mine.txt', 'w').write('x')", "PermissionError"),
        ("import subprocess", "No module"),
        ("import socket", "No module"),
        ("while True: pass", "time limit"),
        ("import time\ntime.sleep(60)", "TimeoutError"),
        ("'a' * 10**9", "memory limit"),
        ("while True: print('a' * 10000)", "MemoryError"),
    ],
)
def test_python_stays_in_its_sandbox(script, cause):
    Path("mine.txt").write_text("mine")
    with pytest.raises(ToolError, match=cause):
        run_python(script)
    assert Path("mine.txt").read_text() == "mine"


def test_a_missing_library_names_the_extra_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[assistant\]"'):
        calculation_tools()
