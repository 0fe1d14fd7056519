"""Looks for stale copies of deleted rows in a SQLite file. It only reads.

`secure_delete` overwrites a row where it stands. But when SQLite moves a row to another page, a
copy may stay in the unused middle of the old one, and only a rebuild of the whole file clears that.
Later rows overwrite such a copy from its end, so it is known by the id near its start.

The search runs in a process of its own: closing the file here would drop this one's locks on it.
"""

import json
import re
import struct
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""Of each kind of b-tree page, by its first byte."""
_FILE_HEADER_BYTES = 100
_ZEROS = bytes(65_536)


def may_remain(path: str, ids: Collection[str]) -> bool:
    """Whether a row with one of these ids may have left a copy. In doubt, it may."""
    command = [sys.executable, "-I", "-S", __file__, path]
    try:
        ended = subprocess.run(command, input=json.dumps([*ids]).encode(), capture_output=True)
    except OSError:
        return True
    return ended.stdout.strip() != b"none"


def _unused_space(path: Path) -> Iterator[bytes]:
    """Of each b-tree page, what lies between its pointers to cells and the cells."""
    with path.open("rb", buffering=1 << 20) as file:
        (size,) = struct.unpack_from(">H", file.read(_FILE_HEADER_BYTES), 16)
        file.seek(0)
        at = _FILE_HEADER_BYTES
        while page := file.read(65_536 if size == 1 else size):
            if header := _HEADER_BYTES.get(page[at]):
                cells, content = struct.unpack_from(">HH", page, at + 3)
                yield page[at + header + 2 * cells : content or None]
            at = 0


if __name__ == "__main__":
    any_id = re.compile(b"|".join(re.escape(id.encode()) for id in json.load(sys.stdin)))
    used = (space for space in _unused_space(Path(sys.argv[1])) if not _ZEROS.startswith(space))
    print("some" if any(map(any_id.search, used)) else "none")
