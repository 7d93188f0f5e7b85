"""Delays between retries."""

import random


class Backoff:
    """Doubles from `first` to `longest` seconds, jittered so that many clients do not retry in step."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def delay(self) -> float:
        delay, self._next = self._next, min(self._next * 2, self._longest)
        return delay * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._next = self._first
