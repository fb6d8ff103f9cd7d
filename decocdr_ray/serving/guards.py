"""What every route does first: find out who is asking, and read a bounded, valid message."""

import asyncio
import math
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from decocdr_ray.serving.keyring import Keyring
from decocdr_ray.serving.rates import Rates
from decocdr_ray.serving.signing import UnknownKey
from decocdr_ray.serving.tokens import Bearer, InvalidToken

MAX_BODY_BYTES = 128 * 1024
MAX_ADMIN_BODY_BYTES = 2 * 1024 * 1024
BODY_TIMEOUT_S = 5.0  # a request that trickles in holds one of the replica's places


async def bearer_of(request: Request, keys: Keyring) -> Bearer:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        cause = "the request has no 'Authorization: Bearer <token>' header"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
    try:
        return await keys.bearer(token.strip())
    except (InvalidToken, UnknownKey) as error:
        challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        raise HTTPException(401, str(error), challenge) from None


def charge(bearer: Bearer, rates: Rates, requests: int, paid: int = 0) -> None:
    if bearer.user_id is not None and (wait := rates.charge(bearer.user_id, requests, paid)):
        retry = {"Retry-After": str(math.ceil(wait))}
        raise HTTPException(429, "this user has made too many requests", retry)


def parameters_of(request: Request, kind: type) -> Any:
    query = request.query_params
    if len(query.multi_items()) > len(query):
        raise HTTPException(422, "a parameter is given twice")
    try:
        return msgspec.convert({**query, **request.path_params}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None


async def message_of(request: Request, kind: type, limit: int) -> Any:
    body = await _body_of(request, limit)
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None


async def _body_of(request: Request, limit: int) -> bytearray:
    _refuse_if_over(int(request.headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                _refuse_if_over(len(body), limit)  # a chunked body declares no length
    except TimeoutError:
        raise HTTPException(408, f"the body took over {BODY_TIMEOUT_S:g} s to arrive") from None
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return body


def _refuse_if_over(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is larger than {limit} bytes")
