"""What requests hold. The fields are the command line's options."""

from typing import Annotated, Any

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from earmark.backend.speakers import Method
from earmark.formats.rttm import LATEST
from earmark.service.limits import MOST_FILES
from earmark.tasks.diarize import MOST_SPEAKERS
from earmark.tasks.gallery_search import RUNNERS_UP
from earmark.tasks.verify import FALSE_ACCEPTS

Name = Annotated[str, Field(min_length=1, description="A person's name.")]
Channel = Annotated[int | None, Field(ge=1, description="Use only this channel, counted from 1.")]
Start = Annotated[float, Field(ge=0, description="Skip what comes before this second.")]
End = Annotated[float | None, Field(gt=0, description="Skip what comes after this second.")]
Share = Annotated[float, Field(gt=0, lt=1, description="The share of impostors or strangers to accept.")]
Vad = Annotated[bool, Field(description="Embed only the speech, or else whole recordings.")]
Several = Annotated[bool, Field(description="The recording may hold several people.")]
Time = Annotated[float, Field(ge=0, lt=LATEST, strict=True)]
Count = Annotated[int | None, Field(ge=1, le=MOST_SPEAKERS)]


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # A misspelt option must not be passed over.


class PartFields(Fields):
    channel: Channel = None
    start: Start = 0.0
    end: End = None

    def part(self) -> dict[str, Any]:
        return {"channel": self.channel, "start": self.start, "end": self.end}


class Recording(PartFields):
    audio: UploadFile


class Verify(Fields):
    a: UploadFile
    b: UploadFile
    false_accepts: Share = FALSE_ACCEPTS
    multi_speaker: Annotated[bool, Field(description="`b` may hold several people: is `a` among them?")] = False
    vad: Vad = True
    a_channel: Channel = None
    a_start: Start = 0.0
    a_end: End = None
    b_channel: Channel = None
    b_start: Start = 0.0
    b_end: End = None


class Embed(Recording):
    vad: Vad = True


class Query(Embed):
    false_accepts: Share = FALSE_ACCEPTS
    multi_speaker: Several = False

    def options(self) -> dict[str, Any]:
        return self.part() | {"false_accepts": self.false_accepts, "vad": self.vad, "multi_speaker": self.multi_speaker}


class VerifyPerson(Query):
    name: Name


class Identify(Query):
    runners_up: Annotated[int, Field(ge=0, le=1000, description="How many other people to give.")] = RUNNERS_UP


class Diarize(Recording):
    speakers: Count = None
    min_speakers: Count = None
    max_speakers: Count = None
    method: Method = "vbx"
    names: Annotated[bool, Field(description="Name the people whom the gallery knows.")] = True
    false_accepts: Share = FALSE_ACCEPTS
    voices: Annotated[bool, Field(description="Give each speaker a `voice` that /enroll takes.")] = False


class Enroll(PartFields):
    name: Name
    audio: Annotated[list[UploadFile], Field(max_length=MOST_FILES)] = []
    voice: Annotated[str | None, Field(description="A speaker's `voice` from /diarize.")] = None
    vad: Vad = True
    check_voices: Annotated[bool, Field(description="Warn of a clip with several voices.")] = True


class Who(Fields):
    name: Name


class Rename(Who):
    new_name: Name
    merge: Annotated[bool, Field(description="If `new_name` is already there, make the two one person.")] = False


class Forget(Who):
    clip: Annotated[str | None, Field(description="Erase only this clip, given by its hash or its source.")] = None


class TimedTurn(BaseModel):
    start: Time
    end: Time
    speaker: Name


class Turns(BaseModel):
    """What /diarize gave, perhaps with other names."""

    id: Annotated[str, Field(min_length=1, max_length=1000)]
    channel: Annotated[int, Field(ge=1, le=1000, strict=True)] = 1
    turns: list[TimedTurn]
