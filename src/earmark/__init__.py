"""Speaker recognition with calibrated scores. Start with `earmark.load()`."""

from typing import TYPE_CHECKING

from earmark.errors import AudioError, EarmarkError, EarmarkWarning, FitError, FormatError, ModelError, NoSpeechError

if TYPE_CHECKING:
    from earmark.api import (
        Diarization,
        Enrolled,
        Gallery,
        Identity,
        Model,
        Scored,
        UnknownPersonError,
        Verdict,
        Voiceprint,
        Voiceprints,
        load,
        read_embeddings,
        write_embeddings,
    )

__all__ = [
    "AudioError",
    "Diarization",
    "EarmarkError",
    "EarmarkWarning",
    "Enrolled",
    "FitError",
    "FormatError",
    "Gallery",
    "Identity",
    "Model",
    "ModelError",
    "NoSpeechError",
    "Scored",
    "UnknownPersonError",
    "Verdict",
    "Voiceprint",
    "Voiceprints",
    "load",
    "read_embeddings",
    "write_embeddings",
]


def __getattr__(name: str) -> object:
    """Import the API when it is first used, so that `earmark --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    from earmark import api

    return getattr(api, name)
