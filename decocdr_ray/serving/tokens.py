"""Bearer tokens: JWTs that expire and act for one user, or for anyone if they are an admin's."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

import jwt

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.signing import Key, UnknownKey, create_signing_key, read_keys

__all__ = ["Bearer", "InvalidToken", "Tokens", "create_signing_key", "mint_token"]

DEFAULT_LIFETIME = timedelta(days=1)

_ALGORITHM = "HS256"
_PURPOSE = "bearer"
_REMEMBERED_TOKENS = 50_000


class InvalidToken(DecocdrError):
    """The message never quotes the token."""


@dataclass(frozen=True, slots=True)
class Bearer:
    user_id: str | None  # None for an admin
    expires: int  # Unix time

    def acts_for(self, user_id: str) -> bool:
        return self.user_id is None or self.user_id == user_id


def mint_token(
    cloud: CloudFolder, user_id: str | None, *, lifetime: timedelta = DEFAULT_LIFETIME
) -> str:
    """A token for this user, or for an admin if `user_id` is None."""
    if user_id == "":
        raise DecocdrError("a token needs a user id that is not empty")
    expires = int(time.time() + lifetime.total_seconds())
    return Tokens(read_keys(cloud)).mint(Bearer(user_id, expires))


class Tokens:
    def __init__(self, keys: Sequence[Key]) -> None:
        self._newest, self._keys = keys[0], {key.id: key for key in keys}
        # Failures raise and are not kept, so strangers can't push real tokens out.
        self._remembered = lru_cache(_REMEMBERED_TOKENS)(self._decode)

    def mint(self, bearer: Bearer) -> str:
        user_id, key = bearer.user_id, self._newest
        who = {"role": "admin"} if user_id is None else {"role": "user", "sub": user_id}
        claims = {**who, "exp": bearer.expires}
        return jwt.encode(claims, key.derived(_PURPOSE), _ALGORITHM, {"kid": key.id})

    def verify(self, token: str) -> Bearer:
        bearer = self._remembered(token)
        if bearer.expires <= time.time():
            raise InvalidToken("the token has expired")
        return bearer

    def _decode(self, token: str) -> Bearer:
        try:
            key = self._keys.get(jwt.get_unverified_header(token).get("kid", ""))
            if key is None:
                raise UnknownKey("the token was not signed for this run")
            if key.retired:
                raise InvalidToken("the token's key has been retired")
            options: jwt.types.Options = {"require": ["exp"]}
            claims = jwt.decode(token, key.derived(_PURPOSE), [_ALGORITHM], options=options)
        except jwt.ExpiredSignatureError:
            raise InvalidToken("the token has expired") from None
        except jwt.InvalidTokenError:
            raise InvalidToken("the token is malformed or was not signed for this run") from None
        match claims:
            case {"role": "admin"}:
                return Bearer(None, int(claims["exp"]))
            case {"role": "user", "sub": str(user_id)}:
                return Bearer(user_id, int(claims["exp"]))
        raise InvalidToken("the token names neither a user nor an admin")
