import pytest

from surestep.tools import attempts


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(attempts, "BACKOFF_SECONDS", 0.01)
