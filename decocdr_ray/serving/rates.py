"""Caps how fast one user may ask."""

import time

_ROUNDING = 1e-6  # of a request


class Rates:
    """A leaky bucket per user, kept as the moment at which it will be empty."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate, self._burst = rate, burst
        self._empty_at: dict[str, float] = {}
        self._tidy_at = 1024

    def charge(self, user_id: str, requests: int, paid: int = 0) -> float:
        """Zero if the requests are allowed; otherwise the seconds until they would be.

        `paid` of them have been charged before, and a refusal gives those back. More than a burst
        is allowed once the bucket is empty, and then overfills it.
        """
        now = time.monotonic()
        level = max((self._empty_at.get(user_id, now) - now) * self._rate - paid, 0)
        if (excess := level + min(requests, self._burst) - self._burst) > _ROUNDING:
            self._empty_at[user_id] = now + level / self._rate
            return excess / self._rate
        self._empty_at[user_id] = now + (level + requests) / self._rate
        if len(self._empty_at) > self._tidy_at:
            self._empty_at = {user: at for user, at in self._empty_at.items() if at > now}
            self._tidy_at = 1024 + 2 * len(self._empty_at)
        return 0
