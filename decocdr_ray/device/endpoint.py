"""The device's three HTTP calls, with timeouts and retries."""

from collections.abc import Callable, Mapping
from urllib.parse import quote

import msgspec
import urllib3
from msgspec.structs import replace

from decocdr_ray.bundle import MAX_BYTES
from decocdr_ray.device.store import HeldModel
from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import Feedback, RecallRequest, Slate

_PASSING = (408, 429, *range(500, 600))  # proxies and login pages have their own 5xx
_LONGEST_WAIT = 10  # seconds, whatever Retry-After says
_SLATE_BYTES = 2 << 20
_SLATE = msgspec.json.Decoder(Slate)


class Unreachable(DecocdrError):
    """The endpoint gave no usable answer, even after retries. Later it may."""


class Refused(DecocdrError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Endpoint:
    def __init__(
        self,
        url: str,
        user_id: str,
        token: str | Callable[[], str],
        *,
        timeout: float = 10,
        retries: int = 3,
    ) -> None:
        """A function as `token` is asked before every request, so it can renew the token."""
        if not url.startswith(("http://", "https://")):
            raise DecocdrError(f"{url}: an endpoint's address begins with http:// or https://")
        self.url, self.user_id, self._token = url.rstrip("/"), user_id, token
        retry = urllib3.Retry(
            retries,
            allowed_methods=None,  # every call is safe to repeat
            status_forcelist=_PASSING,
            backoff_factor=0.2,
            backoff_jitter=0.2,
            retry_after_max=_LONGEST_WAIT,
        )
        self._http = urllib3.PoolManager(timeout=timeout, retries=retry)

    def recall(self, request: RecallRequest) -> Slate:
        _, body = self._call("POST", "/v1/recall", request, limit=_SLATE_BYTES)
        try:
            return _SLATE.decode(body)
        except (ValueError, RecursionError) as error:  # such as a hotel network's login page
            raise Unreachable(f"{self.url}: its answer is not a slate: {error}") from error

    def send(self, feedback: Feedback) -> None:
        """Returns once the endpoint has stored it."""
        reply, _ = self._call("POST", "/v1/feedback", feedback)
        if "html" in reply.headers.get("Content-Type", ""):
            raise Unreachable(f"{self.url}: answered with a web page")

    def device_model(self, version: str, held: HeldModel | None) -> HeldModel:
        """Versions often share their device model, and then `held` is not sent again."""
        reply, body = self._call(
            "GET",
            f"/v1/device-model/{quote(version, safe='')}",
            headers={"If-None-Match": held.etag} if held and held.etag else {},
            limit=MAX_BYTES,
        )
        if held and reply.status == 304:
            return replace(held, version=version)
        return HeldModel(version, reply.headers.get("ETag", ""), body)

    def close(self) -> None:
        self._http.clear()

    def _call(
        self,
        method: str,
        path: str,
        message: object = None,
        headers: Mapping[str, str] = {},
        limit: int = 65_536,
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        token = self._token() if callable(self._token) else self._token
        try:
            reply = self._http.request(
                method,
                self.url + path,
                body=None if message is None else msgspec.json.encode(message),
                headers={
                    "Authorization": f"Bearer {token.strip()}",
                    "Content-Type": "application/json",
                    "Accept-Encoding": "gzip",
                    **headers,
                },
                redirect=False,
                preload_content=False,
            )
            with reply:
                body = reply.read(limit + 1)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(f"{self.url}: can't be reached: {cause}") from error
        if reply.status >= 400:
            cause = f"{body[:300].decode(errors='replace')!r}"
            raise Refused(f"{self.url}{path}: refused with {reply.status}: {cause}", reply.status)
        if len(body) > limit:
            raise Unreachable(f"{self.url}{path}: the answer is larger than {limit:,} bytes")
        if reply.status >= 300 and reply.status != 304:
            raise Unreachable(f"{self.url}{path}: redirects elsewhere, which is not followed")
        return reply, body
