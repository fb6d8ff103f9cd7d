"""Stands between a socket and Serve's own handling of a request."""

from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# With this one Serve spends no task on watching the connection, and cancels no work half-way.
_NO_WATCHING = b"x-request-disconnect-disabled", b"?1"
_SERVES_OWN = {_NO_WATCHING[0], b"x-request-timeout-seconds"}


def middlewares() -> list[Middleware]:
    """Serve calls this in each replica and proxy, as `SERVE_VARIABLES` tells it to."""
    return [Middleware(_Guard)]


class _Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [header for header in scope["headers"] if header[0] not in _SERVES_OWN]
        for name, value in headers:
            if not (value.isascii() or _is_utf8(value)):  # Serve would answer 500
                error = {"error": f"the header {name.decode('latin-1')} is not UTF-8"}
                return await JSONResponse(error, 400)(scope, receive, send)
        scope["headers"] = [*headers, _NO_WATCHING]
        replaced = False

        async def send_as_json(message: Message) -> None:
            nonlocal replaced
            if _is_overload(message):
                replaced, error = True, {"error": "the endpoint is overloaded"}
                await JSONResponse(error, 503, {"Retry-After": "1"})(scope, receive, send)
            elif not replaced:
                await send(message)

        return await self._app(scope, receive, send_as_json)


def _is_overload(message: Message) -> bool:
    """Serve's own refusal, which is plain text."""
    if message.get("status") != 503:
        return False
    headers = {bytes(name).lower(): value for name, value in message["headers"]}
    return b"retry-after" in headers and b"json" not in headers.get(b"content-type", b"")


def _is_utf8(value: bytes) -> bool:
    return value.decode(errors="replace").encode() == value
