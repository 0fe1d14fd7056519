"""When two calls are the same write, across spellings, deploys and stored formats."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from surestep.state.base import digest
from surestep.state.writes import Write, WriteIdentity
from surestep.storage import aliases
from surestep.storage.database import Database
from surestep.tools.arguments import Arguments
from surestep.tools.contract import Tool
from surestep.tools.values import text
from surestep.tools.values.arguments import without_prose

_NUMERAL = re.compile(r"-?[0-9]{1,60}(?:\.[0-9]{1,60})?")


def identify(tool: Tool, arguments: Arguments, root: str, tenant: str | None) -> WriteIdentity:
    """The hashes of a call on the thread `root`. No two tenants' calls have one in common.

    Its aliases match a call with the same values, and also one with the same words, whose defaults
    a deploy has changed. Generated values, such as a new id, count only for `once_per`.
    """
    of = tool.name if tenant is None else [tenant, tool.name]
    steady, given = arguments.without(arguments.generated), arguments.without(arguments.defaults)
    fixed = [path for path in arguments.defaults if path not in arguments.generated]
    once = [
        {name: _spelled(form.get(name), _bare) for name in tool.once_per}
        for form in (arguments.complete, arguments.without(fixed))
    ]
    alike = [_spelled(without_prose(form, tool), _bare_identifier) for form in (steady, given)]
    return WriteIdentity(
        **_hashes(of, tool, steady, arguments.complete),
        with_defaults=True,
        former=WriteIdentity(**_hashes(of, tool, arguments.canonical, arguments.canonical)),
        aliases=frozenset(digest(root, of, form) for form in alike),
        once_aliases=frozenset(digest(of, form) for form in once if form),
    )


async def index_earlier(database: Database, tool: Tool) -> None:
    """Give a tool's stored writes the aliases that they have under its present declaration.

    It happens once after an upgrade, and after a deploy that changes parameters or `once_per`.
    """

    def as_of_now(write: Write) -> WriteIdentity | None:
        with suppress(ValueError):
            arguments = tool.parameters.validate(write.args, write.complete)
            return identify(tool, arguments, write.root, write.tenant)
        return None

    names, once_per = sorted(tool.parameters.names), sorted(tool.once_per)
    declaration = digest(tool.name, names, once_per, *sorted(tool.kinds.items()))
    await aliases.index(database, tool.name, declaration, as_of_now)


def same_value(one: Any, other: Any) -> bool:
    return bool(_spelled(one, _folded) == _spelled(other, _folded))


def loosely(value: Any) -> str:
    """One spelling for the texts and numbers that may be the same value."""
    return _bare(value)


def _hashes(
    of: object, tool: Tool, args: dict[str, Any], for_once: dict[str, Any]
) -> dict[str, Any]:
    once = [_spelled(for_once.get(name), _folded) for name in tool.once_per]
    return {
        "exact": digest(of, args),
        "gist": digest(of, _spelled(without_prose(args, tool), _folded)),
        "once": digest(of, once) if once else None,
    }


def _spelled(value: Any, spell: Callable[[Any], Any]) -> Any:
    match value:
        case dict():
            return {key: _spelled(item, spell) for key, item in value.items()}
        case list():
            items = [_spelled(item, spell) for item in value]
            return sorted(items, key=digest) if spell is _bare else items
        case str() | int() | float():
            return spell(value)
    return value


def _folded(value: Any) -> Any:
    """Fold spellings that are surely one value: ` a-1042`, `A-1042`. Stored hashes rest on it."""
    if isinstance(value, float):
        return value
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def _bare(value: Any) -> str:
    """Fold spellings that may be one value: `#A 1042` and `A-1042`, or `"07.50"` and `7.5`."""
    folded = text.fold(str(value))
    bare = folded if _NUMERAL.fullmatch(folded) else text.whole(folded)[1] or folded
    if not _NUMERAL.fullmatch(bare):
        return bare
    plain = f"{Decimal(bare):f}"
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def _bare_identifier(value: Any) -> str:
    """As `_bare`, for ids and numbers only. In a formula, a path or a name, every sign counts."""
    folded = text.fold(str(value))
    is_word = re.fullmatch(r"#?[a-z0-9]+(?:[ _-][a-z0-9]+){0,8}", folded) is not None
    is_id = is_word and (folded[0] == "#" or text.is_identifier(text.whole(folded)[1]))
    return _bare(value) if is_id or _NUMERAL.fullmatch(folded) else folded
