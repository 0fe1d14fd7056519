"""The demo on a hosted model's path. CI also runs `make demo`, on the real local model."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from pathlib import Path

from endpoint import Endpoint
from shop import steps

from surestep import call

DEMO = Path(__file__).parents[1] / "examples" / "refund_desk" / "demo.py"


def test_with_a_key_and_no_terminal_it_downloads_nothing_and_prints_how_to_approve(tmp_path):
    script = [
        steps("change_address"),
        call("change_address", order_id="A-1045", address="5 Elm Street, Leeds"),
        "It goes to Leeds.",
        steps("refund"),
        call("get_order", order_id="A-1046"),
        call("refund", order_id="A-1046", amount=59),
        "Refunded.",
    ]
    caches = {"HF_HOME": str(tmp_path / "cache"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def run(*command):
        env = os.environ | endpoint.env | caches
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run([sys.executable, *command], env=env, timeout=120, **options)

    with Endpoint(script) as endpoint:
        demo = run(DEMO)
        assert demo.returncode == 0, demo.stderr
        assert "A-1045 goes to 5 Elm Street, Leeds" in demo.stdout
        assert "Payments for A-1046: none" in demo.stdout
        approve = shlex.split(re.search(r"surestep (approve .*)", demo.stdout)[1])
        assert [run("-m", "surestep.cli", *approve).returncode for _ in range(2)] == [0, 2]

    payments = sqlite3.connect(".surestep/shop.db").execute("SELECT order_id, cents FROM payments")
    assert payments.fetchall() == [("A-1046", 5900)]
    assert not (tmp_path / "cache").exists()
