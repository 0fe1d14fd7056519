import pytest

from surestep.tools import invoke


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(invoke, "BACKOFF_SECONDS", 0.01)
