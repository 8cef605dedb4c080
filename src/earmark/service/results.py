"""The shapes of results, for the OpenAPI description. The results themselves come from the command line's code."""

from typing import Annotated

from pydantic import BaseModel, Field

Llr = Annotated[float, Field(description="The natural log of how much likelier one speaker is than two.")]


class Error(BaseModel):
    detail: Annotated[str, Field(description="The cause and the fix.")]


class Warned(BaseModel):
    warnings: Annotated[list[str], Field(description="Present only if there are any.")] = []


class Verdict(Warned):
    llr: Llr
    same: bool
    threshold: float
    speech_seconds: list[float | None]


class Candidate(BaseModel):
    name: str
    llr: Llr


class Identity(Warned):
    file: str
    id: str
    name: Annotated[str | None, Field(description="Null for nobody known.")]
    llr: Llr | None
    threshold: float | None
    speech_seconds: float
    runners_up: list[Candidate]


class Speaker(BaseModel):
    speaker: str
    seconds: float
    llr: Llr | None
    voice: Annotated[str | None, Field(description="With `voices`. Null if there is too little speech.")] = None


class Turn(BaseModel):
    start: float
    end: float
    speaker: str


class Diarization(Warned):
    file: str
    id: str
    start: float
    end: float
    speakers: list[Speaker]
    turns: list[Turn]


class Voiceprint(Warned):
    """It also has each quality measure, by name."""

    id: str
    speech_seconds: float
    extractor: str
    clip: Annotated[str, Field(description="A hash of the samples.")]
    vector: list[float]


class Enrolled(Warned):
    name: str
    added: int
    repeated: int


class Person(BaseModel):
    name: str
    clips: int
    speech_seconds: float
    faces: int


class Entry(BaseModel):
    """It also has each quality measure, by name."""

    name: str
    clip: str
    source: str
    modality: str
    extractor: str
    speech_seconds: float | None


class Progress(BaseModel):
    seconds_read: float
    seconds: Annotated[float, Field(description="About how much audio there is. 0 until the upload has ended.")]
    waiting: Annotated[bool, Field(description="Whether another long recording has its turn first.")]


class About(BaseModel):
    model: str
    gallery: str
    limits: dict[str, float]
    strengths: Annotated[list[str], Field(description="Words for evidence, one for each factor of ten.")]
