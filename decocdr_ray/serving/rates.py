"""Caps how fast one user may ask."""

import time


class Rates:
    """A leaky bucket per user, kept as the moment at which it will be empty."""

    def __init__(self, rate: float, burst: int) -> None:
        self._interval, self._depth = 1 / rate, burst / rate
        self._empty_at: dict[str, float] = {}
        self._tidy_at = 1024

    def charge(self, user_id: str, requests: int) -> float:
        """Zero if the requests are allowed; otherwise the seconds until they would be."""
        now = time.monotonic()
        backlog = max(self._empty_at.get(user_id, now) - now, 0) + requests * self._interval
        if backlog > self._depth:
            return backlog - self._depth
        self._empty_at[user_id] = now + backlog
        if len(self._empty_at) > self._tidy_at:
            self._empty_at = {user: at for user, at in self._empty_at.items() if at > now}
            self._tidy_at = 1024 + 2 * len(self._empty_at)
        return 0
