"""Slate ids that prove what was sent to whom, so that a recall needs no write."""

from __future__ import annotations

import hmac
import os
import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Sequence

from msgspec import Struct, msgpack

from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import Slate
from decocdr_ray.serving.signing import Key, UnknownKey

FORMAT = 1
_PURPOSE = f"slate {FORMAT}"


class InvalidSlateId(DecocdrError):
    def __init__(self) -> None:
        super().__init__("this endpoint sent no such slate to this user")


class Arm(Struct, frozen=True, array_like=True, order=True):
    experiment: int
    challenger: bool


class Receipt(Struct, frozen=True, array_like=True):
    """What a slate id carries. It is signed, not encrypted. New fields go last, with a default."""

    nonce: bytes  # tells two equal slates apart, so that feedback on each can count once
    features_version: str
    erasures: int  # of the user, when the slate was made
    arm: Arm | None
    checksums: bytes  # of the item ids

    @classmethod
    def of(cls, slate: Slate, erasures: int, arm: Arm | None) -> Receipt:
        checksums = [zlib.crc32(item.item_id.encode()) for item in slate.items]
        packed = struct.pack(f"<{len(checksums)}I", *checksums)
        return cls(os.urandom(12), slate.features_version, erasures, arm, packed)

    def unlisted(self, item_ids: Iterable[str]) -> list[str]:
        listed = set(struct.unpack(f"<{len(self.checksums) // 4}I", self.checksums))
        return [item_id for item_id in item_ids if zlib.crc32(item_id.encode()) not in listed]


class SlateIds:
    def __init__(self, keys: Sequence[Key]) -> None:
        self._newest = keys[0].id.encode()
        self._keys = {key.id.encode(): key.derived(_PURPOSE) for key in keys}

    def issue(self, user_id: str, receipt: Receipt) -> str:
        payload = urlsafe_b64encode(msgpack.encode(receipt)).rstrip(b"=")
        signature = self._signature(self._newest, user_id, payload)
        return b".".join([self._newest, payload, signature]).decode()

    def read(self, user_id: str, slate_id: str) -> Receipt:
        parts = slate_id.encode().split(b".")
        if len(parts) != 3:
            raise InvalidSlateId
        key_id, payload, signature = parts
        if key_id not in self._keys:
            raise UnknownKey(str(InvalidSlateId()))
        if not hmac.compare_digest(signature, self._signature(key_id, user_id, payload)):
            raise InvalidSlateId
        return msgpack.decode(urlsafe_b64decode(payload + b"=="), type=Receipt)

    def _signature(self, key_id: bytes, user_id: str, payload: bytes) -> bytes:
        signed = payload + b"." + user_id.encode()
        return urlsafe_b64encode(hmac.digest(self._keys[key_id], signed, "sha256")[:18])
