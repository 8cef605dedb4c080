"""The routes that keep the gallery. Names travel in bodies, since proxies and browsers keep addresses."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, File, Form, Request, Response

from earmark.service import forms, results
from earmark.service.answers import answer
from earmark.service.jobs import desk_of, working
from earmark.service.recordings import gives
from earmark.service.tickets import read_ticket

router = APIRouter(tags=["people"])


@router.post("/enroll", response_model=results.Enrolled)
def enroll(request: Request, form: Annotated[forms.Enroll, File()]) -> Response:
    """Add recordings, or a speaker of a diarized one, to a person. A bad file among good ones is a warning."""
    with working(request) as job:
        files, voices = [job.audio(file) for file in form.audio], [read_ticket(form.voice)] if form.voice else []
        options = {"vad": form.vad, "check_voices": form.check_voices, **form.part()}
        enrolled = job.gallery.enroll(form.name, *files, *voices, **options)
        return job.answer(enrolled.as_json()[0])


@router.get("/people", response_model=list[results.Person])
def people(request: Request) -> Response:
    """List everybody, in order of name."""
    return answer([asdict(person) for person in desk_of(request).gallery.people()])


@router.get("/people.csv", **gives("text/csv"))
def people_table(request: Request) -> Response:
    """List everybody for a spreadsheet."""
    with tempfile.TemporaryDirectory(prefix="earmark-") as folder:
        desk_of(request).gallery.export(table := Path(folder, "people.csv"))
        return Response(table.read_bytes(), media_type="text/csv")


@router.post("/people/clips", response_model=list[results.Entry])
def clips(request: Request, form: Annotated[forms.Who, Form()]) -> Response:
    """List one person's clips."""
    return answer([entry.as_json() for entry in desk_of(request).gallery.clips(form.name)])


@router.post("/people/rename", status_code=204)
def rename(request: Request, form: Annotated[forms.Rename, Form()]) -> None:
    """Give a person another name."""
    desk_of(request).gallery.rename(form.name, form.new_name, merge=form.merge)


@router.post("/people/forget", status_code=204)
def forget(request: Request, form: Annotated[forms.Forget, Form()]) -> None:
    """Erase a person, or one clip of theirs, leaving nothing of it in the file."""
    desk_of(request).gallery.forget(form.name, clip=form.clip)
