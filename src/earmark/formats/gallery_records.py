"""What a gallery holds: people, and their clips."""

from dataclasses import dataclass

from earmark.errors import EarmarkError
from earmark.formats.voiceprint import Voiceprint

VOICE, FACE = "voice", "face"
MODEL_FACTS = {VOICE: "model", FACE: "face_model"}
SHORT_HASH = 8  # This much of its hash names a clip for users.


class UnknownPersonError(EarmarkError):
    """A gallery has nobody of that name."""


@dataclass(frozen=True, eq=False)
class Entry:
    """What one extractor made of one clip of one person."""

    name: str
    source: str  # What the clip was called when it was enrolled.
    voiceprint: Voiceprint  # Its `clip_hash` tells clips apart.
    modality: str = VOICE

    def as_json(self) -> dict[str, object]:
        made = self.voiceprint
        facts = {"name": self.name, "clip": made.clip_hash, "source": self.source, "modality": self.modality}
        return {**facts, "extractor": made.extractor, "speech_seconds": made.speech_seconds, **made.quality}


@dataclass(frozen=True)
class Person:
    name: str
    clips: int
    speech_seconds: float
    faces: int = 0  # How many of the clips gave one.
