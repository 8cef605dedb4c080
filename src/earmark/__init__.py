"""Speaker recognition with calibrated scores. Start with `earmark.load()`."""

from importlib import import_module
from typing import TYPE_CHECKING

from earmark.errors import AudioError, EarmarkError, EarmarkWarning, FitError, FormatError, ModelError, NoSpeechError

if TYPE_CHECKING:
    from earmark.api import (
        Diarization,
        Enrolled,
        Gallery,
        Identifier,
        Identity,
        Model,
        Ranking,
        Scored,
        UnknownPersonError,
        Verdict,
        Voiceprint,
        Voiceprints,
        load,
        read_embeddings,
        write_embeddings,
    )
    from earmark.formats.boxes import Box
    from earmark.report.page import write_report
    from earmark.tasks.evaluate import evaluate

__all__ = [
    "AudioError",
    "Box",
    "Diarization",
    "EarmarkError",
    "EarmarkWarning",
    "Enrolled",
    "FitError",
    "FormatError",
    "Gallery",
    "Identifier",
    "Identity",
    "Model",
    "ModelError",
    "NoSpeechError",
    "Ranking",
    "Scored",
    "UnknownPersonError",
    "Verdict",
    "Voiceprint",
    "Voiceprints",
    "evaluate",
    "load",
    "read_embeddings",
    "write_embeddings",
    "write_report",
]


# The rest of the API does without these, and without the Polars and Matplotlib that they import.
_APART = {"Box": "earmark.formats.boxes", "evaluate": "earmark.tasks.evaluate", "write_report": "earmark.report.page"}


def __getattr__(name: str) -> object:
    """Import the API when it is first used, so that `earmark --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    return getattr(import_module(_APART.get(name, "earmark.api")), name)
