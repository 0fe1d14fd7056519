"""Finding the table in a grid: its header and its rows, without titles, totals and remarks."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, pairwise

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables.grids import Cell, Grid, Number, Row, as_text
from surestep.tools.builtin.tables.spellings import is_code, is_missing, kind_of
from surestep.tools.builtin.tables.totals import LIKELY, SURE, find_totals

_COLUMNS = 2_000
_TOP = 60
_RULED = "-–—=`"


def find_table(grid: Grid) -> tuple[dict[str, int], list[Row]]:
    """Each column's place by its name, and the rows of data. Adds to the grid's notes."""
    source = grid.source
    rows = [Row(*row) for row in enumerate(grid.rows, 1) if row[0] not in source.skip]
    if not (rows := [row for row in rows if any(str(cell).strip(_RULED) for cell in row.cells)]):
        raise ToolError(f"{source} is empty.")
    if (width := max(len(row.cells) for row in rows)) > _COLUMNS:
        raise ToolError(f"{source} has more than {_COLUMNS:,} columns.")
    number = _header(grid, rows[:_TOP]) if source.header is None else source.header
    header = next((row for row in rows if row.number == number), Row(number, []))
    if above := [row for row in rows[:_TOP] if row.number < number]:
        grid.notes.append(f"{source}: the header is row {number}, below {above[-1]}.")
    size = len(header.cells) or width
    for row in (*rows, header):
        row.cells.extend([""] * (width - len(row.cells)))
    body = [row for row in rows if row.number > number and row.cells != header.cells]
    names = [" ".join(as_text(cell).replace("\0", "").split()) for cell in header.cells]
    kinds = [kind_of([row.cells[at] for row in body], name) for at, name in enumerate(names)]
    body = list(_without_remarks(grid, header, body, kinds))
    if size < width and (wide := [row for row in body if any(row.cells[size:])]):
        why = "has more cells than the header; a value with the separator in it needs quotes"
        raise ToolError(grid.doubt(wide[0], why), "arguments")
    points = find_totals(body, kinds, source.keep)
    for row in (row for row in body if row.number in points):
        if points[row.number] == LIKELY:
            raise ToolError(grid.doubt(row, "may be a total of other rows"), "arguments")
        if points[row.number] < LIKELY:
            grid.notes.insert(0, grid.doubt(row, "is counted, but may be a total or a balance"))
        else:
            grid.notes.append(f"{source}: {row} is left out as a total.")
    body = [row for row in body if points.get(row.number, 0) < SURE]
    used = [at for at in range(width) if any(row.cells[at] for row in chain([header], body))]
    names = distinct(names[at] or f"column_{at + 1}" for at in used)
    return dict(zip(names, used, strict=True)), body


def _header(grid: Grid, top: list[Row]) -> int:
    """The number of the first of the fullest rows that hold names, or 0."""
    half, numbers = max(len(row.filled) for row in top) / 2, {row.number for row in top}
    full = [row for row in top if len(row.filled) >= half]
    named = [a for a, b in pairwise([*full, [Row(0, []), *full][-2]]) if _names_things(a, b)]
    if not named and full[0] is top[0]:
        grid.notes.append(f"{grid.source} has no header, so its columns are numbered.")
        return 0
    # Of those as full, one that begins a block of values is likelier than a title.
    heads = [a for a, b in pairwise(full) if b not in named and a.number - 1 not in numbers]
    header = max(named or full[:1], key=lambda row: (len(row.filled), row in heads))
    # A header with a gap, above rows of nothing but text, would pass for a title.
    size = len(header.filled) - (len(header.filled) > 2 and named == full)
    if not named or any(r.number == header.number - 1 and len(r.filled) >= size for r in full):
        hint = f"Give its row, as in {grid.source.using('header', header.number)}, or header=0."
        raise ToolError(f"{grid.source}: cannot tell if {header} is the header.", "arguments", hint)
    return header.number


def _names_things(row: Row, other: Row) -> bool:
    """Whether a row could be a header: it has no figure, and no cell like that of the next row."""
    alike = any(_shape(a) == _shape(b) != "" for a, b in zip(row.cells, other.cells, strict=False))
    return not alike and not any(_shape(cell) is Number or is_code(cell) for cell in row.filled)


def _shape(cell: Cell) -> object:
    """What the cells of a column share: a kind of value, or a pattern such as `A-0`."""
    if (kind := kind_of([cell])) is not str and not re.fullmatch(r"(19|20)\d\d", str(cell)):
        return kind
    pattern, found = re.subn(r"^\S+@\S+|\d+", "0", str(cell)[:99])
    return pattern if found else ""


def _without_remarks(grid: Grid, header: Row, body: list[Row], kinds: list[type]) -> Iterator[Row]:
    """Leaves out sparse rows that begin with a word in place of a value, or form a footer."""
    usual, dropped = max((len(row.filled) for row in body[:_TOP]), default=0), None
    gaps = [b for a, b in pairwise(body[-_TOP:]) if b.number > a.number + 1]
    for above, row in pairwise([header, *body]):
        sparse = 3 * (len(kinds) - row.cells.count("")) <= 2 * usual
        first = above is header or row.number > above.number + 1
        if (sparse or first) and row.number not in grid.source.keep:
            cells = [(k, c) for k, c in zip(kinds, row.cells, strict=True) if not is_missing(c)]
            odd = [kind is not str is kind_of([cell]) for kind, cell in cells]
            values = {kind_of([cell], "date") for kind, cell in cells if kind is not str} - {str}
            empty = datetime not in values if datetime in kinds else not values
            labelled = any(odd[:1]) and (not values or sum(_shape(c) == "" for _, c in cells) == 1)
            thin = sparse or (above is header and datetime in kinds and not values)
            if empty and thin and (labelled or row in gaps[-1:] or above is dropped):
                grid.notes.append(f"{grid.source}: {row} is left out as a remark or a total.")
                dropped = row
                continue
            if first and any(odd) and not re.search(r"\d", "".join(map(str, row.cells))):
                raise ToolError(grid.doubt(row, "looks like units or another header"), "arguments")
            if not values and len(cells) == 1 and usual > 2:
                grid.notes.append(grid.doubt(row, "is counted, but may be a heading or a remark"))
        yield row
