"""The OpenAPI description, made from the routes and their messages."""

from collections.abc import Sequence
from typing import Any

import msgspec
from starlette.responses import Response

from decocdr_ray.serving.messages import Error
from decocdr_ray.serving.routes.operation import Operation

_MEANINGS = {
    304: "The ETag in If-None-Match is this bundle's.",
    400: "The body is not JSON, or a header is not UTF-8.",
    401: "The token is missing, expired, retired or not this run's.",
    403: "The token does not allow this.",
    404: "What was named does not exist.",
    408: "The body took too long to arrive.",
    409: "Refused, and nothing has changed.",
    410: "The user has been erased since that slate was sent.",
    413: "The body is too large.",
    422: "A field is missing, unknown or out of range.",
    429: "This user has made too many requests. Retry-After is set.",
    503: "Overloaded, or the database does not answer. Retry-After is set.",
}


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    kinds = [Error, *(kind for own in operations for kind in (own.message, own.reply))]
    types = [kind for kind in dict.fromkeys(kinds) if kind not in (None, Response)]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content: dict[type | None, dict] = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(types, references, strict=True)
    }
    content[Response] = {"content": {"application/zip": {}}}
    paths: dict[str, dict] = {}
    for own in operations:
        responses = {"200": {"description": "Done.", **content[own.reply]}}
        for status in _statuses(own):
            body = content[Error] if status >= 400 else {}
            responses[str(status)] = {"description": _MEANINGS[status], **body}
        entry: dict[str, Any] = {
            "operationId": own.handler.__name__,
            "summary": own.handler.__doc__,
            "tags": [own.access],
            "security": [] if own.access == "anyone" else [{"token": []}],
            "responses": responses,
        }
        if own.has_body:
            entry["requestBody"] = {"required": True, **content[own.message]}
        elif own.message:
            entry["parameters"] = _parameters(own.path, schemas[own.message.__name__])
        paths.setdefault(own.path, {})[own.method.lower()] = entry
    token = {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "decocdr-ray", "version": "1"},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": token}},
    }


def _statuses(operation: Operation) -> list[int]:
    statuses = {400, 503, *operation.refusals}
    if operation.access != "anyone":
        statuses |= {401, 403}
    if operation.access == "user":
        statuses |= {429}
    if operation.message:
        statuses |= {408, 413, 422} if operation.has_body else {422}
    return sorted(statuses)


def _parameters(path: str, schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in schema["required"],
            "schema": own,
        }
        for name, own in schema["properties"].items()
    ]
