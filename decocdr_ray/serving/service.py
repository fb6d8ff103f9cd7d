"""One replica's work, apart from HTTP and Ray: recalls, feedback, and keeping up with the store."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from decocdr_ray.cloud.provider import Provider
from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import RecallRequest, Slate
from decocdr_ray.serving.batching import Batcher
from decocdr_ray.serving.device_models import DeviceModels
from decocdr_ray.serving.keyring import Keyring
from decocdr_ray.serving.operating import Operator
from decocdr_ray.serving.rates import Rates
from decocdr_ray.serving.roster import Roster
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.serving.slate_ids import Receipt
from decocdr_ray.serving.store.database import Database, Unavailable
from decocdr_ray.serving.store.exposures import Exposure, add_exposures
from decocdr_ray.serving.store.reader import UserReader
from decocdr_ray.serving.store.users import Entry, record

T = TypeVar("T")
_log = logging.getLogger("ray.serve")
_LARGEST_BATCH = 64  # bounds how long the event loop is busy
_STORE_TIMEOUT_S = 10


class Service:
    def __init__(
        self, cloud: CloudFolder, settings: ServingSettings, maps: Path | None = None
    ) -> None:
        """Replicas that name the same folder `maps` share their models' large arrays."""
        self.settings, self.keys = settings, Keyring(cloud)
        self.rates = Rates(settings.rate, settings.burst)
        self.database = Database(cloud, settings)
        self.operator = Operator(cloud, self.database, lambda version: self.roster.check(version))
        self.roster: Roster = Roster(cloud, self.database, self.operator.release(), maps)
        self.device_models = DeviceModels(cloud, self.database)
        self.recalls = Batcher(self._recall, largest=_LARGEST_BATCH, outage=Unavailable)
        self.feedback = Batcher(self._record, largest=_LARGEST_BATCH, outage=Unavailable)
        self.counts: Counter[tuple[str, ...]] = Counter()  # by metric and the values of its tags
        self._exposures: Counter[Exposure] = Counter()
        self._users = UserReader(self.database)
        # Each has a thread of its own, so that a recall waits on no write.
        self._reader, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._clerk = ThreadPoolExecutor(1)

    @asynccontextmanager
    async def running(self, *chores: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        """Keeps up with the store inside the block, and does the `chores` as often."""
        await self.follow()
        chores += (self.follow, self.roster.catch_up, self.keys.refresh, self.flush)
        tasks = [asyncio.create_task(self._repeat(chore)) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            with suppress(Unavailable):
                await self.flush()
            self.database.close()

    async def follow(self) -> None:
        await self.roster.follow(self.operator.release)

    async def flush(self) -> None:
        """Write the counts of an experiment's slates."""
        slates, self._exposures = self._exposures, Counter()
        if slates:
            try:
                await asyncio.to_thread(add_exposures, self.database, slates)
            except Unavailable:
                self._exposures.update(slates)
                raise

    async def on_records(self, work: Callable[[str], T], user_id: str) -> T:
        """Exports and erasures take turns, so that many of them hold up nothing else."""
        return await asyncio.get_running_loop().run_in_executor(self._clerk, work, user_id)

    async def probe(self) -> None:
        """Raises unless a recall could read the store now."""
        await _on(self._reader, lambda: self._users.read([]))

    async def _recall(self, requests: Sequence[RecallRequest]) -> list[Slate]:
        user_ids = [request.user_id for request in requests]
        revision, lately = await _on(self._reader, lambda: self._users.read(user_ids))
        while self.roster.is_behind(revision):
            await self.roster.catch_up(revision)

        # Nothing below waits, so a batch sees one release and one state of the items.
        choices = [self.roster.choose(user_id) for user_id in user_ids]
        groups: dict[Provider, list[RecallRequest]] = defaultdict(list)
        for request, (provider, _) in zip(requests, choices, strict=True):
            groups[provider].append(request)
        made = {provider: iter(provider.slates(own, lately)) for provider, own in groups.items()}
        slates = []
        for user_id, (provider, arm) in zip(user_ids, choices, strict=True):
            slate = next(made[provider])
            erasures = lately[user_id].erasures if user_id in lately else 0
            slate_id = self.keys.slate_ids.issue(user_id, Receipt.of(slate, erasures, arm))
            slates.append(replace(slate, slate_id=slate_id))
            self.counts["slates", slate.model_version, "cold" if slate.cold else "known"] += 1
            if arm:
                self._exposures[Exposure(user_id, erasures, arm)] += 1
        return slates

    async def _record(self, entries: Sequence[Entry]) -> list[bool]:
        """One commit for all who wait."""
        return await _on(self._writer, lambda: record(self.database, entries))

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        last_fault = ""
        while True:
            await asyncio.sleep(self.settings.poll_seconds)
            try:
                await chore()
                last_fault = ""
            except Exception as error:
                self.counts["faults", chore.__name__] += 1
                if str(error) != last_fault:
                    _log.error("%s failed: %s", chore.__name__, error)
                last_fault = str(error)


async def _on(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    try:
        async with asyncio.timeout(_STORE_TIMEOUT_S):
            return await asyncio.get_running_loop().run_in_executor(thread, work)
    except TimeoutError:
        raise Unavailable(f"the database took over {_STORE_TIMEOUT_S} s") from None
