import pytest
from airline import Airline


@pytest.fixture
def airline():
    return Airline()
