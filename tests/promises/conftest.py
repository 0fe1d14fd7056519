import threading

import pytest

from surestep.tools import invoke


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(invoke, "BACKOFF_SECONDS", 0.01)


@pytest.fixture
def release():
    """What a hung tool waits for. It is set when the test ends, if not before."""
    event = threading.Event()
    yield event
    event.set()
