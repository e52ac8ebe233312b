"""Waiting for something to happen. The limit only ends a test that has already failed."""

import time
from typing import Callable, Optional, TypeVar

PATIENCE = 30.0
T = TypeVar("T")


def wait_until(probe: Callable[[], Optional[T]], what: str | Callable[[], str]) -> T:
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value
