"""Saves a database of the current format, as `version_N.sql`. Run it once, when N is released.

It holds a run that waits for approval, one in doubt, and one that is done.
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1]))

from shop import LOOK_UP, MOVE, REFUND, TASK, Shop, approve, steps  # noqa: E402
from waiting import raising  # noqa: E402

from surestep.runtime import agent  # noqa: E402
from surestep.storage import processes, tables  # noqa: E402


def fill(url):
    shop = Shop()
    options = {"database_url": url, "refund": {"once_per": ["order_id"]}}
    plan = [steps("get_order", "set_address", "refund")]
    paused = shop.agent(LOOK_UP, MOVE, REFUND, plan=plan, **options)
    assert paused.run(TASK, thread_id="paused", user="li").status == "paused"

    for thread, faults, status in (("done", [], "done"), ("doubted", [TimeoutError()], "paused")):
        shop.after_refund = raising(*faults)
        desk = shop.agent(LOOK_UP, REFUND, "Refunded.", database_url=url)
        assert approve(desk, desk.run("订单A-1042全额退款", thread_id=thread)).status == status


if __name__ == "__main__":
    # Nothing of the machine that made it.
    agent.defining_file = lambda: "agent.py"
    processes.this_process = lambda: processes.UNTRACEABLE
    target = HERE / f"version_{len(tables.MIGRATIONS) + 1}.sql"
    with tempfile.TemporaryDirectory() as folder:
        fill(f"sqlite:///{folder}/surestep.db")
        with closing(sqlite3.connect(f"{folder}/surestep.db")) as connection:
            connection.execute("DELETE FROM surestep_meta WHERE name = 'mask_key'")
            target.write_text("\n".join(connection.iterdump()) + "\n", encoding="utf-8")
    print(f"Wrote {target}")
