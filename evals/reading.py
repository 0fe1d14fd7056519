"""A suite from its file. What cannot be right is refused with its line."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from surestep.evals.cases import Case, Expected, Suite
from surestep.state.documents import Lines, Mistake, read_json_lines, read_yaml
from surestep.state.errors import UsageError

FILE_BYTES = 20_000_000
_KEYS = [
    name
    for model in (Suite, Case, Expected)
    for name, field in model.model_fields.items()
    if not field.exclude
]


def load_suite(path: str | Path) -> Suite:
    """The suite in a file: JSON Lines if its name ends in `.jsonl` or `.ndjson`, else YAML."""
    path = Path(path)
    try:
        if path.stat().st_size > FILE_BYTES:
            raise UsageError(f"{path} is larger than {FILE_BYTES:,} bytes. Split it.")
        text = path.read_text(encoding="utf-8-sig")
        return _suite(*(_from_lines if is_json_lines(path) else _from_yaml)(text), path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: save it as UTF-8.") from None
    except Mistake as mistake:
        raise UsageError(f"{path}, line {mistake.line}: {mistake.problem}.") from None


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


def _from_yaml(text: str) -> tuple[Any, Lines]:
    data, lines = read_yaml(text)
    if isinstance(data, list):
        return {"cases": data}, Lines({("cases", *path): line for path, line in lines.items()})
    return data, lines


def _from_lines(text: str) -> tuple[Any, Lines]:
    """Read a JSON Lines suite. A first line `{"suite": {...}}` holds the settings."""
    rows, settings, lines = list(read_json_lines(text)), {}, Lines()
    if rows and isinstance(first := rows[0][1], dict) and list(first) == ["suite"]:
        lines[()], settings = rows.pop(0)[0], first["suite"]
        if not isinstance(settings, dict) or "cases" in settings:
            raise Mistake(lines[()], "suite must be an object of settings")
    lines.update({("cases", number): line for number, (line, _) in enumerate(rows)})
    return settings | {"cases": [case for _, case in rows]}, lines


def _suite(data: Any, lines: Lines, path: Path) -> Suite:
    if not isinstance(data, dict):
        raise Mistake(lines.of(()), "write a list of cases, or settings and `cases:`")
    try:
        suite = Suite.model_validate(data)
    except ValidationError as error:
        raise _first_mistake(error, lines) from None
    if not suite.cases:
        raise Mistake(lines.of(("cases",)), "there are no cases")
    cases: dict[str, Case] = {}
    for number, case in enumerate(suite.cases):
        line = lines.of(("cases", number))
        if case.id in cases:
            raise Mistake(line, f"the id {case.id} is given twice")
        if (case.state is not None or case.given) and not suite.world:
            raise Mistake(line, "`state` and `given` need the suite to name a `world`")
        if (case.calls, case.state) == (None, None) and not (case.answer or case.forbidden):
            raise Mistake(line, f"{case.id} checks nothing: add calls, forbidden, answer or state")
        try:
            _ = case.opening
        except UsageError as error:
            raise Mistake(lines.of(("cases", number, "goal")), str(error)) from None
        cases[case.id] = case.model_copy(update={"place": f"{path}, line {line}"})
    return suite.model_copy(update={"cases": tuple(cases.values()), "path": path})


def _first_mistake(error: ValidationError, lines: Lines) -> Mistake:
    """The error to report: a misspelt key comes before the missing one that it causes."""
    found = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = next((part for part in reversed(found["loc"]) if isinstance(part, str)), "")
    problem = f"{key}: {found['msg'].removeprefix('Value error, ')}"
    if found["type"] == "extra_forbidden":
        close = get_close_matches(key.lower(), [known for known in _KEYS if known != key], 1)
        problem = f"there is no key {key} here" + "".join(f". Write {known}" for known in close)
    elif found["type"] == "missing":
        problem = f"{key} is missing"
    elif found["type"] == "model_type":
        problem = f"each of {key} must be keys with values"
    elif found["type"] == "string_type":
        problem = f"{key} must be text. Put it in quotes"
    return Mistake(lines.of(found["loc"]), problem)
