"""The HTTP interface, as an ASGI application that knows nothing of Ray."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import RecallRequest
from decocdr_ray.serving.batching import Batcher
from decocdr_ray.serving.guards import bearer_of, message_of
from decocdr_ray.serving.slate_ids import SlateIds
from decocdr_ray.serving.tokens import TokenVerifier

if TYPE_CHECKING:
    from decocdr_ray.cloud.provider import Provider

_LARGEST_BATCH = 64  # bounds how long the event loop is busy
_RECALL_REQUEST = msgspec.json.Decoder(RecallRequest)


def http_application(cloud: CloudFolder, provider: "Provider") -> Starlette:
    verifier = TokenVerifier(cloud)
    slate_ids = SlateIds(cloud)
    slates = Batcher(provider.slates, largest=_LARGEST_BATCH)

    async def recall(request: Request) -> Response:
        bearer = bearer_of(request, verifier)
        wanted = await message_of(request, _RECALL_REQUEST)
        if not bearer.acts_for(wanted.user_id):
            raise HTTPException(403, "the token is another user's")
        slate = await slates.ask(wanted)
        slate_id = slate_ids.issue(wanted.user_id, slate)
        return _json(msgspec.structs.replace(slate, slate_id=slate_id))

    async def health(_: Request) -> Response:
        return _json({"status": "ok"})

    return Starlette(
        routes=[Route("/v1/recall", recall, methods=["POST"]), Route("/healthz", health)],
        exception_handlers={HTTPException: _refusal, Exception: _failure},
    )


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"error": error.detail}, error.status_code, error.headers)


async def _failure(_: Request, __: Exception) -> Response:
    """Starlette raises the error again afterwards, so Serve logs it; the caller sees no trace."""
    return _json({"error": "the endpoint failed; its log has the cause"}, 500)


def _json(message: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(message), status, headers, "application/json")
