"""The HTTP interface, as an ASGI application that knows nothing of Ray."""

import re
import zlib
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from decocdr_ray.errors import DecocdrError
from decocdr_ray.serving.loading import NotFound
from decocdr_ray.serving.messages import Error
from decocdr_ray.serving.routes import admin, devices, health, items
from decocdr_ray.serving.routes.openapi import describe
from decocdr_ray.serving.routes.operation import Operation
from decocdr_ray.serving.service import Service
from decocdr_ray.serving.store.database import Unavailable
from decocdr_ray.serving.store.leases import Busy

OPERATIONS = [
    declared
    for module in (devices, items, admin, health)
    for declared in vars(module).values()
    if isinstance(declared, Operation)
]
_COMPRESSED_FROM = 4096
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))")


def http_application(service: Service, *chores: Callable[[], Awaitable[None]]) -> Starlette:
    """Its server must run the lifespan, or it will not notice new versions."""

    def route(path: str) -> Route:
        by_method = {own.method: own for own in OPERATIONS if own.path == path}

        async def respond(request: Request) -> Response:
            operation = by_method["GET" if request.method == "HEAD" else request.method]
            try:
                reply = await operation.answer(service, request)
            except DecocdrError as error:
                raise _as_refusal(error, operation) from None
            return reply if isinstance(reply, Response) else _reply(request, reply)

        return Route(path, respond, methods=list(by_method))

    async def description(request: Request) -> Response:
        return _reply(request, described)

    async def refusal(_: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        service.counts["refusals", str(error.status_code)] += 1
        return _json(Error(error.detail), error.status_code, error.headers)

    described = describe(OPERATIONS)
    routes = [route(path) for path in described["paths"]]
    application = Starlette(
        routes=[*routes, Route("/openapi.json", description)],
        exception_handlers={HTTPException: refusal, Exception: _failure},
        lifespan=lambda _: service.running(*chores),
    )
    application.router.redirect_slashes = False
    return application


def _as_refusal(error: DecocdrError, operation: Operation) -> Exception:
    """Only an admin is told of paths and hosts."""
    if isinstance(error, Unavailable):
        told = operation.access == "admin" or isinstance(error, Busy)
        cause = str(error) if told else "the database does not answer"
        return HTTPException(503, cause, {"Retry-After": "1"})
    status = 404 if isinstance(error, NotFound) else 409
    return HTTPException(status, str(error)) if status in operation.refusals else error


async def _failure(_: Request, __: Exception) -> Response:
    """Starlette raises the error again afterwards, so Serve logs it; the caller sees no trace."""
    return _json(Error("the endpoint failed; its log has the cause"), 500)


def _reply(request: Request, message: object) -> Response:
    body, headers = msgspec.json.encode(message), {"Cache-Control": "no-store"}
    accepted = request.headers.get("accept-encoding", "")
    if len(body) >= _COMPRESSED_FROM and _ACCEPTS_GZIP.search(accepted):
        # Features are nearly random, so a search for repeats would cost much and find little.
        gzip = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        body, headers["Content-Encoding"] = gzip.compress(body) + gzip.flush(), "gzip"
    return Response(body, 200, headers, "application/json")


def _json(message: object, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(message), status, headers, "application/json")
