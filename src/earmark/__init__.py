"""Speaker recognition with calibrated scores. Start with `earmark.load()`."""

from importlib import import_module
from typing import TYPE_CHECKING

from earmark.errors import (
    AudioError,
    EarmarkError,
    EarmarkWarning,
    FitError,
    FormatError,
    MissingExtraError,
    ModelError,
    NoSpeechError,
)

if TYPE_CHECKING:
    from earmark.api.gallery import Gallery
    from earmark.api.model import Model, load
    from earmark.formats.boxes import Box
    from earmark.formats.embeddings import read_embeddings, write_embeddings
    from earmark.formats.gallery_records import UnknownPersonError
    from earmark.formats.voiceprint import Voiceprint, Voiceprints
    from earmark.report.page import write_report
    from earmark.tasks.closed_set import Identifier, Ranking
    from earmark.tasks.diarize import Diarization
    from earmark.tasks.evaluate import evaluate
    from earmark.tasks.gallery_enrol import Enrolled
    from earmark.tasks.gallery_search import Identity
    from earmark.tasks.score_list import Scored
    from earmark.tasks.verify import Verdict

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
    "MissingExtraError",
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

_HOMES = {
    "api.gallery": ["Gallery"],
    "api.model": ["Model", "load"],
    "formats.boxes": ["Box"],
    "formats.embeddings": ["read_embeddings", "write_embeddings"],
    "formats.gallery_records": ["UnknownPersonError"],
    "formats.voiceprint": ["Voiceprint", "Voiceprints"],
    "report.page": ["write_report"],
    "tasks.closed_set": ["Identifier", "Ranking"],
    "tasks.diarize": ["Diarization"],
    "tasks.evaluate": ["evaluate"],
    "tasks.gallery_enrol": ["Enrolled"],
    "tasks.gallery_search": ["Identity"],
    "tasks.score_list": ["Scored"],
    "tasks.verify": ["Verdict"],
}


def __getattr__(name: str) -> object:
    """Import each name when it is first used, so that nobody waits for what they do not need."""
    if name == "__version__":
        return import_module("importlib.metadata").version("earmark")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"earmark.{module}"), name)
    raise AttributeError(f"module 'earmark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
