"""What every request passes before its body is read."""

import asyncio
import logging
import time
import traceback
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.service.access import Access
from earmark.service.answers import answer, refusal
from earmark.service.limits import MEGABYTE, PATIENCE, TEXT_BYTES, Limits

log = logging.getLogger("earmark.service")
POLICY = "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Gate:
    """Checks access and limits, and keeps the log. `open_paths` need no token."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits, open_paths: Collection[str]) -> None:
        self._app, self._access, self._limits, self._open_paths = app, access, limits, open_paths
        self._accepted = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
            await send(message)

        try:
            await self._admit(scope, receive, reply)
        except HTTPException as error:
            await refusal(error)(scope, receive, reply)
        except Exception as error:
            # Its message may hold a name.
            log.error("Unexpected %s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            failed = answer({"detail": "The service failed. Its log says where; please report it."}, 500)
            await failed(scope, receive, reply)
        if status == 200 and (scope["path"] in self._open_paths or scope["path"].startswith("/progress/")):
            return
        # Only our own spelling of the route is logged, since a client may put anything in the address.
        route = getattr(scope.get("route"), "path", "-")
        log.info("%s %s %d %.0f ms", scope["method"], route, status, 1000 * (time.perf_counter() - started))

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, posted = Headers(scope=scope), scope["method"] == "POST"
        self._access.check_site(headers, is_link=scope["path"] == "/")
        if scope["path"] not in self._open_paths:
            self._access.check_token(headers)
        if posted and scope["query_string"]:  # To ignore a stricter `false_accepts` would let impostors in.
            raise HTTPException(422, "The address has a query. Send all fields in the request's body.")
        body = _Body(receive, headers, self._limits)
        if posted and self._accepted >= self._limits.queue:
            message = f"The service already has {self._limits.queue} requests. Try again, or raise --max-queue."
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._accepted += posted
        try:
            await self._app(scope, body.receive, send)
        finally:
            self._accepted -= posted


class _Body:
    """Refuses a body that is too large, by its header if it has one, or that stops coming."""

    def __init__(self, receive: Receive, headers: Headers, limits: Limits) -> None:
        self._receive, self._size = receive, 0
        self._most, self._fix = limits.upload_megabytes * MEGABYTE, "Send less, or raise --max-upload."
        if not headers.get("content-type", "").lower().startswith("multipart/form-data") and self._most > TEXT_BYTES:
            self._most, self._fix = TEXT_BYTES, "Send recordings as multipart/form-data."
        self._check(int(headers.get("content-length", 0)))

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(PATIENCE):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, f"Nothing came for {PATIENCE} s. Send the request again.") from None
        self._size += len(message.get("body", b""))
        self._check(self._size)
        return message

    def _check(self, size: int) -> None:
        if size > self._most:
            raise HTTPException(413, f"The request is over {self._most / MEGABYTE:g} MB. {self._fix}")
