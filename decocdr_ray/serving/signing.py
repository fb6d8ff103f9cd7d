"""The run's secrets. The newest signs; earlier ones go on verifying, so rotation stops nothing."""

from __future__ import annotations

import hmac
import secrets
import time

import msgspec
from msgspec import Struct

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder

FORMAT = 1
_SECRET_BYTES = 32


class UnknownKey(DecocdrError):
    """Signed with a key that this process has not read, perhaps because it is brand new."""


class Key(Struct, frozen=True):
    id: str
    secret: bytes
    created: int  # Unix time
    retired: bool = False  # verifies no token, but still the slate ids of queued feedback

    def __repr__(self) -> str:
        return f"Key({self.id})"

    @classmethod
    def new(cls) -> Key:
        return cls(secrets.token_hex(4), secrets.token_bytes(_SECRET_BYTES), int(time.time()))

    def derived(self, purpose: str) -> bytes:
        """Each purpose has its own key, so what was signed for one never passes for another."""
        return hmac.digest(self.secret, purpose.encode(), "sha256")


class _KeyFile(Struct):
    format: int
    keys: list[Key]


def read_keys(cloud: CloudFolder) -> list[Key]:
    """The newest first."""
    file = cloud.signing_key
    try:
        content = msgspec.json.decode(file.read_bytes(), type=_KeyFile)
    except (FileNotFoundError, NotADirectoryError):
        raise DecocdrError(f"no signing key at {file}: is this the folder of a fit?") from None
    except OSError as error:
        raise DecocdrError(f"cannot read the signing key at {file}: {error}") from None
    except msgspec.DecodeError:
        raise DecocdrError(f"the signing key at {file} is damaged") from None
    if content.format != FORMAT:
        raise DecocdrError(f"{file}: format {content.format} needs a newer decocdr-ray")
    if min((len(key.secret) for key in content.keys), default=0) < _SECRET_BYTES:
        raise DecocdrError(f"the signing key at {file} has fewer than {_SECRET_BYTES} bytes")
    return content.keys


def create_signing_key(cloud: CloudFolder) -> None:
    """Give the run a random secret. One that it has is kept, and so its tokens stay valid."""
    if not cloud.signing_key.exists():
        _write_keys(cloud, [Key.new()])


def rotate_keys(cloud: CloudFolder) -> None:
    _write_keys(cloud, [Key.new(), *read_keys(cloud)])


def retire_keys(cloud: CloudFolder) -> None:
    """End every token that was signed before the last rotation."""
    newest, *earlier = read_keys(cloud)
    _write_keys(cloud, [newest, *(msgspec.structs.replace(key, retired=True) for key in earlier)])


def _write_keys(cloud: CloudFolder, keys: list[Key]) -> None:
    cloud.signing_key.write_bytes(msgspec.json.encode(_KeyFile(FORMAT, keys)), secret=True)
