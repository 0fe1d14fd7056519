import pytest
from library import Library


@pytest.fixture
def library():
    return Library()
