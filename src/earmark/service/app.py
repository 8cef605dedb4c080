"""The web application."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from earmark.api.gallery import Gallery
from earmark.errors import EarmarkError
from earmark.report.words import STRENGTHS
from earmark.service import people, recordings, results
from earmark.service.access import Access
from earmark.service.answers import answer, failure, invalid, refusal
from earmark.service.gate import Gate
from earmark.service.jobs import Desk, desk_of
from earmark.service.limits import MOST_FILES, MOST_LONG, Limits

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
THREADS_PER_CORE = 8  # Enough to fill each core's next tape.
ERRORS = {
    400: "The body cannot be parsed.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site, or names another host.",
    404: "Nobody has that name.",
    408: "The upload stalled.",
    409: "The model cannot do this.",
    413: "The upload is too large, or the recording too long.",
    422: "A recording or a field cannot be used.",
    429: "The queue is full. Try again after `Retry-After` seconds.",
    503: "The gallery or the disk cannot be used.",
}

router = APIRouter(tags=["service"])


@router.get("/health")
async def health() -> dict[str, str]:
    """Answers once the model is loaded, however busy the service is. It needs no token."""
    return {"status": "ok"}


@router.get("/about", response_model=results.About)
def about(request: Request) -> Response:
    """Name the model and the gallery, and give the limits."""
    desk = desk_of(request)
    names = {"model": desk.gallery.model.data.name, "gallery": desk.gallery.path.name}
    return answer({**names, "limits": asdict(desk.limits), "strengths": STRENGTHS})


@router.get("/progress/{job}", response_model=results.Progress)
async def progress(request: Request, job: str) -> Response:
    """Say how far the request with this `X-Job-Id` header has come."""
    watched = desk_of(request).watched.get(job)
    return answer(watched.progress() if watched else {"seconds_read": 0, "seconds": 0, "waiting": False})


def create_app(gallery: Gallery, access: Access, limits: Limits) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A long job keeps its thread while it waits.
        threads = MOST_LONG + THREADS_PER_CORE * gallery.model.embedders[0].workers
        to_thread.current_default_thread_limiter().total_tokens = threads
        yield

    app = FastAPI(
        title="Earmark",
        summary="Verify, enrol, identify and diarize speakers.",
        version=version("earmark"),
        lifespan=lifespan,
        responses={status: {"model": results.Error, "description": text} for status, text in ERRORS.items()},
        generate_unique_id_function=lambda route: route.name,
        form_limits={"max_files": MOST_FILES, "max_fields": 32},
        # These would load scripts from elsewhere, or send out errors with names in them.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.desk = Desk(gallery, limits)
    for routes in recordings.router, people.router, router:
        app.include_router(routes)
    files = {"/" if file.name == "index.html" else f"/{file.name}": file for file in PAGE.iterdir()}
    for path, file in files.items():
        app.add_route(path, _sender(file), include_in_schema=False)
    app.add_middleware(Gate, access=access, limits=limits, open_paths={"/health", *files})

    @app.exception_handler(EarmarkError)
    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    async def explain(_: Request, error: EarmarkError | HTTPException | RequestValidationError) -> Response:
        if isinstance(error, EarmarkError):
            return failure(error, gallery.path)
        return refusal(error) if isinstance(error, HTTPException) else invalid(error)

    if access.token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"], description["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app


def _sender(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content, media_type = file.read_bytes(), MEDIA_TYPES.get(file.suffix)

    async def send(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return send
