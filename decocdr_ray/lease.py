"""One writer for a folder, on storage that has no locks and among machines whose clocks differ.

The holder keeps changing a file. Whoever finds the file watches it, and takes over if it is still.
"""

import secrets
import threading
import time
from contextlib import suppress
from itertools import count

from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

_BEAT_SECONDS = 1.0
_SILENT_BEATS = 5


def is_held(file: Location) -> bool:
    """Takes a few seconds if the last holder was killed."""
    before = _read(file)
    for _ in range(_SILENT_BEATS if before else 0):
        time.sleep(_BEAT_SECONDS)
        if (now := _read(file)) != before:
            return bool(now)
    return False


class Lease:
    def __init__(self, file: Location) -> None:
        """Takes the lease, whoever has it."""
        self._file, self._name = file, secrets.token_hex(8).encode()
        self._released = threading.Event()
        file.write_bytes(self._name)
        self._beating = threading.Thread(target=self._beat, daemon=True)
        self._beating.start()

    def is_ours(self) -> bool:
        return _read(self._file).startswith(self._name)

    def check(self) -> None:
        if not self.is_ours():
            raise DecocdrError("another fit has taken this one's folder over")

    def release(self) -> None:
        self._released.set()
        self._beating.join()
        if self.is_ours():
            self._file.delete()

    def _beat(self) -> None:
        beats = count()
        while not self._released.wait(_BEAT_SECONDS):
            with suppress(OSError):  # the storage may be back by the next beat
                if not self.is_ours():
                    return
                self._file.write_bytes(b"%s %d" % (self._name, next(beats)))


def _read(file: Location) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""
