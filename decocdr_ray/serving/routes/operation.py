"""A route is declared once. Its guards and its place in the OpenAPI description follow from it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_type_hints

from starlette.exceptions import HTTPException
from starlette.requests import Request

from decocdr_ray.serving import guards
from decocdr_ray.serving.service import Service
from decocdr_ray.serving.tokens import Bearer

# With `user`, a token must act for the user whom the message names, if it names one.
Access = Literal["anyone", "user", "admin"]
Handler = Callable[..., Awaitable[Any]]
_NOBODY = Bearer("", 0)


class Call(NamedTuple):
    service: Service
    request: Request
    bearer: Bearer

    def costs(self, requests: int) -> None:
        """In all: the first was charged before the message was read."""
        if requests > 1:
            guards.charge(self.bearer, self.service.rates, requests, paid=1)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    access: Access
    refusals: tuple[int, ...]  # beside those of the guards
    handler: Handler
    message: type | None
    reply: type

    @property
    def has_body(self) -> bool:
        return self.message is not None and self.method in ("POST", "PUT")

    async def answer(self, service: Service, request: Request) -> Any:
        bearer, admin = _NOBODY, self.access == "admin"
        if self.access != "anyone":
            bearer = await guards.bearer_of(request, service.keys)
            if admin and bearer.user_id is not None:
                raise HTTPException(403, "this takes the admin token")
            guards.charge(bearer, service.rates, 1)
        call = Call(service, request, bearer)
        if self.message is None:
            return await self.handler(call)
        if self.has_body:
            limit = guards.MAX_ADMIN_BODY_BYTES if admin else guards.MAX_BODY_BYTES
            message = await guards.message_of(request, self.message, limit)
        else:
            message = guards.parameters_of(request, self.message)
        if hasattr(message, "user_id") and not bearer.acts_for(message.user_id):
            raise HTTPException(403, "the token is another user's")
        return await self.handler(call, message)


def operation(route: str, access: Access, *refusals: int) -> Callable[[Handler], Operation]:
    """The handler takes a `Call` and perhaps a `message`, from the body or else from the URL."""
    method, path = route.split()

    def declare(handler: Handler) -> Operation:
        types = get_type_hints(handler)
        return Operation(
            method, path, access, refusals, handler, types.get("message"), types["return"]
        )

    return declare
