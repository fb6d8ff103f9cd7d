"""Where a driver and its training workers meet.

Ray Train runs one function and hands reports to its controller. Here the driver leaves one
training after another for the same workers, and learns how far they are.
"""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any


class Desk:
    """An actor. It holds pickles unopened, so it starts without loading torch."""

    def __init__(self, workers: int) -> None:
        self._workers, self._finished, self._share = workers, Counter[int](), 0.0
        self._notes: dict[object, Any] = {}
        self._posted: defaultdict[object, asyncio.Event] = defaultdict(asyncio.Event)

    async def post(self, name: object, note: Any) -> None:
        self._notes[name] = note
        self._posted[name].set()

    async def read(self, name: object) -> Any:
        """Waits until there is such a note."""
        await self._posted[name].wait()
        return self._notes[name]

    async def advance(self, share: float) -> None:
        self._share = share

    async def finish(self, training: int) -> None:
        self._finished[training] += 1
        if self._finished[training] == self._workers:
            self._share = 0.0
            await self.post(("finished", training), None)

    async def share_done(self, training: int, seconds: float) -> float | None:
        """None as soon as every worker has finished; otherwise the share after so many seconds."""
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.read(("finished", training)), seconds)
        return self._share
