"""The ASGI application."""

import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from adindex.serving.api.access import Access, Right
from adindex.serving.api.bodies import MAX_BODY, read_body
from adindex.serving.api.job_routes import add_job_routes
from adindex.serving.api.openapi import Schemas
from adindex.serving.api.pages import add_pages
from adindex.serving.api.parts import Parts
from adindex.serving.api.problems import problem_response
from adindex.serving.api.router import RIGHT, Router
from adindex.serving.api.routes import DIRECT, add_ad_routes, add_health_routes, add_report_routes

_JSON = (b"content-type", b"application/json")
_COUNTED_APART = {"/v1/explain": "explain", "/v1/changes": "changes"}


class Api:
    """Answers the two lookup endpoints itself, and hands every other request to FastAPI.

    FastAPI's routing and middleware cost more than a lookup does.
    """

    def __init__(self, parts: Parts, access: Access) -> None:
        self._access = access
        self._board = parts.board
        self._fastapi = _make_fastapi(parts, access)
        self._direct: dict[str, tuple[str, Callable[[bytes], Awaitable[bytes]]]] = {
            "/v1/lookup": ("lookup", parts.lookups.answer_one),
            "/v1/lookups": ("lookups", parts.lookups.answer_many),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        direct = self._direct.get(scope["path"])
        route = direct[0] if direct else _COUNTED_APART.get(scope["path"], "other")
        try:
            right = self._access.right_of(scope["headers"])
            if direct:
                self._access.require(Right.LOOKUP, right)
                if scope["method"] != "POST":
                    raise HTTPException(405, "Send a lookup with POST.", {"allow": "POST"})
                answer = await direct[1](await read_body(scope, receive, MAX_BODY))
                headers = (_JSON, (b"content-length", b"%d" % len(answer)))
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": answer})
                status = 200
            else:
                status = await self._delegate({**scope, RIGHT: right}, receive, send)
        except Exception as error:
            response = problem_response(error)
            await response(scope, receive, send)
            status = response.status_code
        self._board.count_request(route, status, time.perf_counter() - started)

    async def _delegate(self, scope: Scope, receive: Receive, send: Send) -> int:
        # Held back, so that FastAPI's own answer to an exception is dropped in favour of a problem.
        messages: list[Message] = []

        async def hold(message: Message) -> None:
            messages.append(message)

        await self._fastapi(scope, receive, hold)
        for message in messages:
            await send(message)
        return int(messages[0]["status"])


def _make_fastapi(parts: Parts, access: Access) -> FastAPI:
    app = FastAPI(
        title="adindex",
        description="A real-time ad index. Bodies are JSON, and every error is application/problem+json.",
        version=version("adindex"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"logs": False},  # they would hold exceptions' text, which may quote a user's attributes
        exception_handlers={HTTPException: _pass_up, RequestValidationError: _pass_up},
    )
    schemas = Schemas()
    router = Router(app, access, schemas)
    for add_routes in (add_ad_routes, add_job_routes, add_report_routes, add_health_routes):
        add_routes(router, parts)
    add_pages(app)
    # FastAPI keeps the document that it made, so these additions are served with it.
    document = app.openapi()
    direct = {}
    for name, (description, operation) in DIRECT.items():
        names = {"operationId": name, "summary": name.title(), "description": description}
        direct[f"/v1/{name}"] = {"post": names | schemas.describe(operation)}
    document["paths"] = direct | document["paths"]
    document["components"] = schemas.components()
    return app


async def _pass_up(request: Request, error: Exception) -> Response:
    raise error
