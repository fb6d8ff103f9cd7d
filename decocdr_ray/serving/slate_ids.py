"""Slate ids that prove what was sent to whom, so that a recall needs no write."""

import hashlib
import hmac
import os
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence

from msgspec import Struct, msgpack

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import Slate
from decocdr_ray.serving.signing import derived_key


class Receipt(Struct, frozen=True, array_like=True):
    """What a slate id carries. It is signed, not encrypted. New fields go last, with a default."""

    user_id: str
    model_version: str
    issued: int  # Unix time
    nonce: bytes  # tells two equal slates apart, so that feedback on each can count once
    items_digest: bytes

    def lists(self, item_ids: Sequence[str]) -> bool:
        """Whether the slate held exactly these items, in this order."""
        return _digest(item_ids) == self.items_digest


class SlateIds:
    def __init__(self, cloud: CloudFolder) -> None:
        self._key = derived_key(cloud, "slate")

    def issue(self, user_id: str, slate: Slate) -> str:
        digest = _digest([item.item_id for item in slate.items])
        receipt = Receipt(user_id, slate.model_version, int(time.time()), os.urandom(12), digest)
        payload = urlsafe_b64encode(msgpack.encode(receipt)).rstrip(b"=")
        return (payload + b"." + self._signature(payload)).decode()

    def read(self, slate_id: str) -> Receipt:
        payload, _, signature = slate_id.encode(errors="replace").partition(b".")
        if not hmac.compare_digest(signature, self._signature(payload)):
            raise DecocdrError("the slate id was not issued by this endpoint")
        return msgpack.decode(urlsafe_b64decode(payload + b"=="), type=Receipt)

    def _signature(self, payload: bytes) -> bytes:
        return urlsafe_b64encode(hmac.digest(self._key, payload, "sha256")[:18])


def _digest(item_ids: Sequence[str]) -> bytes:
    return hashlib.blake2b(msgpack.encode(item_ids), digest_size=16).digest()
