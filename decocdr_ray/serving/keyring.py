"""A replica's view of the run's keys, which follows their rotation."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.signing import Key, UnknownKey, read_keys
from decocdr_ray.serving.slate_ids import Receipt, SlateIds
from decocdr_ray.serving.tokens import Bearer, Tokens

T = TypeVar("T")
_READ_INTERVAL_S = 0.1  # however many strangers name unknown keys


class Keyring:
    def __init__(self, cloud: CloudFolder) -> None:
        self._cloud, self._reading, self._read_at = cloud, asyncio.Lock(), 0.0
        self._use(read_keys(cloud))

    async def bearer(self, token: str) -> Bearer:
        return await self._verified(lambda: self.tokens.verify(token))

    async def receipt(self, user_id: str, slate_id: str) -> Receipt:
        return await self._verified(lambda: self.slate_ids.read(user_id, slate_id))

    async def refresh(self) -> None:
        """Returns after a read that began after this call. Callers share reads."""
        asked = time.monotonic()
        async with self._reading:
            if self._read_at < asked:
                await asyncio.sleep(max(0, self._read_at + _READ_INTERVAL_S - time.monotonic()))
                self._read_at = time.monotonic()
                if (keys := await asyncio.to_thread(read_keys, self._cloud)) != self.keys:
                    self._use(keys)

    def _use(self, keys: list[Key]) -> None:
        self.keys, self.tokens, self.slate_ids = keys, Tokens(keys), SlateIds(keys)

    async def _verified(self, verify: Callable[[], T]) -> T:
        try:
            return verify()
        except UnknownKey:
            await self.refresh()
            return verify()
