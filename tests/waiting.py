"""Waiting for what happens on another thread or in another process."""

import time


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not come about."
        time.sleep(0.02)
    return found


def raising(*errors):
    """A function that raises each error in turn, and then no more."""
    left = list(errors)

    def function():
        if left:
            raise left.pop(0)

    return function
