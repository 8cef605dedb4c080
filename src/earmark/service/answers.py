"""Results and errors as responses."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from earmark.audio.reading import TooLongError
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.formats.gallery_records import UnknownPersonError
from earmark.formats.json_lines import json_text


def answer(result: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Half a surrogate pair, which a message may quote, becomes the escape that JSON has for it.
    return Response(json_text(result).encode(errors="backslashreplace"), status, headers, "application/json")


def refusal(error: HTTPException) -> Response:
    if isinstance(error.__cause__, OSError):  # FastAPI blames the request for whatever goes wrong as it is stored.
        return answer({"detail": "The service has no room for the upload. Give it a larger TMPDIR."}, 503)
    return answer({"detail": error.detail}, error.status_code, error.headers)


def failure(error: EarmarkError, gallery: Path) -> Response:
    """The command line's message, without the folder that the gallery lies in."""
    return answer({"detail": str(error).replace(f"{gallery}:", f"{gallery.name}:")}, _status(error, gallery))


def invalid(error: RequestValidationError) -> Response:
    """One line like any other error. FastAPI's own answer would send back all that was uploaded."""
    causes = []
    for each in error.errors()[:3]:
        field = ".".join(map(str, each["loc"][1:]))[:80] or "The request"
        if each["type"] == "extra_forbidden":
            causes.append(f"{field}: is not a field of this request.")
        elif "Expected UploadFile" in each["msg"]:
            causes.append(f"{field}: must be an uploaded file. The service opens no path or URL.")
        else:
            causes.append(f"{field}: {each['msg'].removeprefix('Value error, ')}.")
    return answer({"detail": f"{' '.join(causes)} See /openapi.json."}, 422)


def _status(error: EarmarkError, gallery: Path) -> int:
    if isinstance(error, AudioError):
        return 413 if isinstance(error, TooLongError) else 422
    if isinstance(error, UnknownPersonError):
        return 404
    if isinstance(error, ModelError):
        return 409
    return 503 if isinstance(error.__cause__, OSError | sqlite3.Error) or not gallery.is_file() else 422
