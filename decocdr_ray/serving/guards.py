"""What every route does first: find out who is asking, and read a bounded, valid body."""

import asyncio
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from decocdr_ray.serving.tokens import Bearer, InvalidToken, TokenVerifier

Message = TypeVar("Message")

MAX_BODY_BYTES = 16 * 1024
BODY_TIMEOUT_S = 5.0  # a request that trickles in holds one of the replica's places


def bearer_of(request: Request, verifier: TokenVerifier) -> Bearer:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        cause = "the request has no 'Authorization: Bearer <token>' header"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
    try:
        return verifier.verify(token.strip())
    except InvalidToken as error:
        challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        raise HTTPException(401, str(error), challenge) from None


async def message_of(request: Request, decoder: msgspec.json.Decoder[Message]) -> Message:
    body = await _body_of(request)
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None


async def _body_of(request: Request) -> bytearray:
    _refuse_if_over(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                _refuse_if_over(len(body))  # a chunked body declares no length
    except TimeoutError:
        raise HTTPException(408, f"the body took over {BODY_TIMEOUT_S:g} s to arrive") from None
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return body


def _refuse_if_over(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES} bytes")
