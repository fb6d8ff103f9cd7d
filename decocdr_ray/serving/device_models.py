"""What a replica knows of each version's device model, whether or not that version is live."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.models.regions import QUESTIONS
from decocdr_ray.serving.bundles import bundle_tag, stored_bundle
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.leases import Busy

_log = logging.getLogger("ray.serve")
_WAIT_S = 20
_WAITERS = 8  # each holds one of the replica's places
_RETRY_S = 10


class DeviceModel(NamedTuple):
    tag: str
    questions: int
    answers: int


class DeviceModels:
    def __init__(self, cloud: CloudFolder, database: Database) -> None:
        self._cloud, self._database = cloud, database
        self._known: dict[str, DeviceModel] = {}
        self._bundles: dict[str, asyncio.Future[bytes]] = {}
        self._exporter, self._waiters = ThreadPoolExecutor(1), 0

    async def find(self, version: str) -> DeviceModel | None:
        """None if that version is unknown or damaged."""
        if version not in self._known:
            try:
                self._known[version] = await asyncio.to_thread(self._read, version)
            except DecocdrError:
                return None
        return self._known[version]

    def prepare(self, version: str) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()

        def forget_failure(bundle: asyncio.Future[bytes]) -> None:
            if not bundle.cancelled() and (error := bundle.exception()):
                _log.error("no device bundle for %s: %s", version, error)
                loop.call_later(_RETRY_S, self._bundles.pop, version)

        if version not in self._bundles:
            arguments = self._cloud, self._database, version
            self._bundles[version] = loop.run_in_executor(self._exporter, stored_bundle, *arguments)
            self._bundles[version].add_done_callback(forget_failure)
        return self._bundles[version]

    async def bundle(self, version: str) -> bytes:
        bundle = self.prepare(version)
        if not bundle.done() and self._waiters < _WAITERS:
            self._waiters += 1
            try:
                await asyncio.wait([bundle], timeout=_WAIT_S)
            finally:
                self._waiters -= 1
        if not bundle.done() or bundle.exception():
            raise Busy("the device model is not ready yet")
        return bundle.result()

    def _read(self, version: str) -> DeviceModel:
        regions = read_device_model(self._cloud, version).regions
        return DeviceModel(bundle_tag(self._cloud, version), QUESTIONS, regions.answers)
