"""The routes that take recordings and change nothing."""

from typing import Annotated, Any

from fastapi import APIRouter, File, HTTPException, Request, Response

from earmark.audio import mp3
from earmark.audio.reading import Part, describe, read_blocks
from earmark.formats.clip import Clip
from earmark.formats.rttm import Turn, rttm_text
from earmark.service import forms, results
from earmark.service.jobs import working
from earmark.service.tickets import write_ticket
from earmark.tasks.diarize_files import output_names
from earmark.tasks.score import require_calibration

router = APIRouter(tags=["recordings"])


def gives(media_type: str) -> dict[str, Any]:
    """A route's settings for a result that is not JSON."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.post("/verify", response_model=results.Verdict)
def verify(request: Request, form: Annotated[forms.Verify, File()]) -> Response:
    """Say whether two recordings are of the same speaker."""
    with working(request) as job:
        require_calibration(job.model.data)
        verdict = job.model.verify(
            job.audio(form.a),
            job.audio(form.b),
            false_accepts=form.false_accepts,
            channel=(form.a_channel, form.b_channel),
            start=(form.a_start, form.b_start),
            end=(form.a_end, form.b_end),
            vad=form.vad,
            multi_speaker=form.multi_speaker,
        )
        return job.answer(verdict.as_json())


@router.post("/people/verify", response_model=results.Verdict)
def verify_person(request: Request, form: Annotated[forms.VerifyPerson, File()]) -> Response:
    """Say whether a recording is of one enrolled person."""
    with working(request) as job:
        require_calibration(job.model.data)
        return job.answer(job.gallery.verify(form.name, job.audio(form.audio), **form.options()).as_json())


@router.post("/identify", response_model=results.Identity)
def identify(request: Request, form: Annotated[forms.Identify, File()]) -> Response:
    """Name the speaker, or say that it is nobody known."""
    with working(request) as job:
        name = describe(audio := job.audio(form.audio))
        identity = job.gallery.identify(audio, runners_up=form.runners_up, **form.options())
        return job.answer({"file": name, "id": name, **identity.as_json()})


@router.post("/diarize", response_model=results.Diarization)
def diarize(request: Request, form: Annotated[forms.Diarize, File()]) -> Response:
    """Find who spoke when."""
    with working(request) as job:
        name = describe(audio := job.audio(form.audio))
        found = job.model.diarize(
            audio,
            speakers=form.speakers,
            min_speakers=form.min_speakers,
            max_speakers=form.max_speakers,
            method=form.method,
            gallery=job.gallery if form.names else None,
            false_accepts=form.false_accepts,
            voices=form.voices,
            **form.part(),
        )
        result: dict[str, Any] = {"file": name, "id": output_names([Clip(name, audio)])[0], **found.as_json()}
        for shown, speaker in zip(result["speakers"], found.speakers, strict=True) if form.voices else ():
            shown["voice"] = write_ticket(speaker.voice) if speaker.voice else None
        return job.answer(result)


@router.post("/embed", response_model=results.Voiceprint)
def embed(request: Request, form: Annotated[forms.Embed, File()]) -> Response:
    """Make a voiceprint."""
    with working(request) as job:
        made = job.model.embed(audio := job.audio(form.audio), vad=form.vad, **form.part())
        stored = {"extractor": made.extractor, "clip": made.clip_hash, "vector": made.vector.tolist()}
        return job.answer({"id": describe(audio), **made.as_json(), **stored})


@router.post("/rttm", **gives("text/plain"))
def rttm(result: forms.Turns) -> Response:
    """Write a result of /diarize as RTTM."""
    turns = [Turn(turn.start, turn.end, turn.speaker) for turn in result.turns]
    if any(turn.end < turn.start for turn in turns):
        raise HTTPException(422, "A turn ends before it starts. Give each its start and its end, in seconds.")
    return Response(rttm_text(result.id, turns, result.channel), media_type="text/plain")


@router.post("/mp3", **gives("audio/mpeg"))
def playable(request: Request, form: Annotated[forms.Recording, File()]) -> Response:
    """Convert a recording that a browser cannot play."""
    with working(request) as job:
        blocks = read_blocks(job.audio(form.audio), mp3.RATE, Part(**form.part()))
        return Response(mp3.encode_mp3(blocks), media_type="audio/mpeg")
