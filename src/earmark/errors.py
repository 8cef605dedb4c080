"""Errors that a user can mend. Each message is one line that names the file, the cause and the fix."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

# Each extra of pyproject.toml: what it is for, and the modules that show it to be installed.
EXTRAS = {
    "cluster": ("A cluster needs Dask", ("dask", "distributed")),
    "faces": ("Faces need dlib, OpenCV and Pillow", ("dlib", "cv2", "PIL")),
    "serve": ("The service needs FastAPI and uvicorn", ("fastapi", "python_multipart", "uvicorn")),
    "train": ("Training needs PyTorch and ONNX", ("torch", "onnx")),
}


class EarmarkError(Exception):
    """The base of every error that bad input causes."""


class AudioError(EarmarkError):
    """A recording cannot be read or used."""


class NoSpeechError(AudioError):
    """A recording holds too little speech for a voiceprint."""


class FormatError(EarmarkError):
    """A list, a Kaldi file or an embedding file cannot be read."""


class ModelError(EarmarkError):
    """A model cannot be found, opened or used for this job."""


class FitError(EarmarkError):
    """The data cannot support the fit or the measure that was asked for."""


class MissingExtraError(EarmarkError):
    """The job needs libraries that the plain install leaves out."""


def require_extra(extra: str) -> None:
    """Refuse to go on without an extra, and say how to install it. Nothing is imported."""
    need, modules = EXTRAS[extra]
    if not all(map(find_spec, modules)):
        from importlib.metadata import requires

        # Naming the libraries works however Earmark was installed: from a folder, a wheel or a URL.
        lines = [line.partition("; ") for line in requires("earmark") or ()]
        libraries = " ".join(f'"{library}"' for library, _, marker in lines if marker == f"extra == '{extra}'")
        raise MissingExtraError(f"{need}, from the extra [{extra}]. Run: pip install {libraries}")


class EarmarkWarning(UserWarning):
    """The job went on, but the input was not as it should be."""


def printable(text: str) -> str:
    """`text` as one line that cannot steer a terminal, even if it is a file name whose bytes are not UTF-8."""
    return text if text.isprintable() else repr(text)[1:-1]


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    if (messages := _collected.get()) is None:
        warnings.warn(message, EarmarkWarning, stacklevel=3)
    else:
        messages.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather this job's warnings in place of showing them. Unlike `catch_warnings`, it leaves other threads alone."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)
