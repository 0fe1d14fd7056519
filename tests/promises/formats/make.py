"""Saves a database of the current format, as `version_N.sql`. Run it once, when N is released.

It holds the threads of `scenes.py`, and its first line lists the kinds of event that N has.
"""

import os
import socket
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path
from typing import get_args

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1]))

from promises.formats.scenes import AGES, SCENES  # noqa: E402
from shop import Shop  # noqa: E402

from surestep.explain.search import INDEX  # noqa: E402
from surestep.memory import recipes, saving  # noqa: E402
from surestep.runtime import setups  # noqa: E402
from surestep.state.events import Event  # noqa: E402
from surestep.state.settings import load_settings  # noqa: E402
from surestep.storage import processes, tables  # noqa: E402
from surestep.storage.database import Database  # noqa: E402
from surestep.storage.measures import MEASURES  # noqa: E402

# A thread is carried on from its last checkpoint, so the earlier ones would only take room.
TRIM = """
DELETE FROM surestep_meta WHERE name = 'mask_key';
DELETE FROM checkpoints WHERE checkpoint_id NOT IN
    (SELECT max(checkpoint_id) FROM checkpoints GROUP BY thread_id, checkpoint_ns);
DELETE FROM writes WHERE checkpoint_id NOT IN (SELECT checkpoint_id FROM checkpoints);
"""


def leave_out_the_machine_and_the_date():
    setups.defining_file = lambda: "agent.py"
    processes.this_process = lambda: processes.UNTRACEABLE
    processes.place = lambda: "here"
    recipes.TTL = AGES
    saving.LIFETIME = dict.fromkeys(saving.LIFETIME, AGES)


def play_the_scenes(database):
    os.environ["SURESTEP_DATABASE_URL"] = f"sqlite:///{database}"
    for thread, (play, status) in SCENES.items():
        run = play(Shop(), thread)
        assert run.status == status, f"{thread} is {run.status}: {run.reason}"
    for index in (INDEX, MEASURES):
        index.catch_up(Database(load_settings()))


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(TRIM)
        rows = "\n".join(connection.iterdump())
    for local in (str(database.parent), str(HERE.parents[2]), socket.gethostname() + "/"):
        assert local not in rows and local.encode().hex().upper() not in rows, local
    kinds = " ".join(event.model_fields["kind"].default for event in get_args(Event))
    return f"-- {kinds}\n{rows}\n"


if __name__ == "__main__":
    target = HERE / f"version_{len(tables.MIGRATIONS) + 1}.sql"
    if target.exists():
        sys.exit(f"{target.name} exists. Add a migration first or, if it is unreleased, delete it.")
    leave_out_the_machine_and_the_date()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        play_the_scenes(Path(folder, "surestep.db"))
        target.write_text(dump(Path(folder, "surestep.db")), encoding="utf-8")
    print(f"Wrote {target}")
