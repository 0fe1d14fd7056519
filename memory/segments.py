"""What embedded Chroma leaves on disk that it should not. Call these under the folder's lock.

A segment is the subfolder that holds one collection's vectors.
"""

import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

_HEADER = struct.Struct("<i16xQQ")
"""How `header.bin` starts: its version and, further on, the slots in use and the bytes of one."""


def locate(folder: Path, collection: str) -> Path:
    with closing(sqlite3.connect(folder / "chroma.sqlite3")) as db:
        query = "SELECT id FROM segments WHERE scope = 'VECTOR' AND collection = ?"
        return folder / str(db.execute(query, [collection]).fetchone()[0])


def sweep(folder: Path) -> None:
    """Remove what is left of deleted collections. Chroma must be closed."""
    with closing(sqlite3.connect(folder / "chroma.sqlite3")) as db:
        db.execute("VACUUM")
        live = {id for (id,) in db.execute("SELECT id FROM segments")}
    for segment in filter(Path.is_dir, folder.iterdir()):
        if segment.name in live:
            blank_spare_slots(segment)
        else:
            shutil.rmtree(segment)


def blank_spare_slots(segment: Path) -> None:
    """Whenever Chroma opens a small collection, it fills the unused slots of its files with
    whatever lay in the process's freed memory: a forgotten user's vectors, or any text."""
    if not (header := segment / "header.bin").exists():
        return
    version, used, slot_bytes = _HEADER.unpack_from(header.read_bytes())
    if version != 1:
        return
    for name, start in [("data_level0.bin", used * slot_bytes), ("length.bin", used * 4)]:
        with (segment / name).open("r+b") as file:
            file.seek(start)
            if (spare := file.read()) != (blank := bytes(len(spare))):
                file.seek(start)
                file.write(blank)
