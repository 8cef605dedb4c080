"""`earmark.Gallery`"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from earmark.api.model import Model, load
from earmark.audio.reading import Audio, Part, describe
from earmark.backend.arrays import spans
from earmark.backend.face_calibration import FACE_SYSTEM, FaceSystem
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, EarmarkError, FormatError, warn
from earmark.formats.clip import Clip
from earmark.formats.gallery import reading, sweep, writing
from earmark.formats.gallery_names import person_name
from earmark.formats.gallery_records import SHORT_HASH, Entry, Person
from earmark.formats.gallery_tables import Tables
from earmark.formats.paths import PathLike
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.model.names import user_path
from earmark.tasks.clips import by_clip, clips_in, usable
from earmark.tasks.gallery_enrol import BATCH, Enrolled, check_made_by, label_of, store
from earmark.tasks.gallery_model import extractors_of, remembered_model
from earmark.tasks.gallery_reading import Everybody, read_person
from earmark.tasks.gallery_search import RUNNERS_UP, Identity, Search, Voice, check_runners_up
from earmark.tasks.score import require_calibration
from earmark.tasks.shards import Progress, counting_on
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict

if TYPE_CHECKING:
    from earmark.api.face_gallery import FaceGallery

Sample = Audio | Voiceprint | Voice


class Gallery:
    """Known people, kept in one file that the first enrolment makes. Threads and programs may share one.

    It uses the model that it remembers, unless `model` gives a name, a path or a loaded model.
    """

    def __init__(
        self,
        path: PathLike,
        model: Model | PathLike | None = None,
        *,
        workers: int | None = None,
        float32: bool = False,
        cluster: str | None = None,
    ) -> None:
        self.path, self._given = user_path(path), model
        self._load = partial(load, workers=workers, float32=float32, cluster=cluster)
        self._model: Model | None = None
        self._everybody: Everybody | None = None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<earmark.Gallery {self.path}>"

    def __len__(self) -> int:
        with reading(self.path, missing_ok=True) as tables:
            return tables.count()

    def __iter__(self) -> Iterator[str]:
        return (person.name for person in self.people())

    def __contains__(self, name: str) -> bool:
        with reading(self.path, missing_ok=True) as tables:
            return tables.find(name) is not None

    @property
    def model(self) -> Model:
        """The model that was given, or else the one that the gallery remembers."""
        with self._lock:
            if self._model is None:
                with reading(self.path, missing_ok=True) as tables:
                    given = remembered_model(tables) if self._given is None else self._given
                model = given if isinstance(given, Model) else self._load(given)
                with reading(self.path, missing_ok=True) as tables:
                    tables.check_extractors(extractors_of(model.data))
                self._model = model
            return self._model

    def remember_model(self) -> None:
        """Make the model that was given the one that the gallery uses from now on."""
        model = self.model
        with writing(self.path) as tables:
            tables.check_extractors(extractors_of(model.data))
            tables.set_fact("model", model.source)

    def with_faces(self, face_model: PathLike | None = None, *, system: FaceSystem = FACE_SYSTEM) -> "FaceGallery":
        """Enrol, verify and identify by voice and face. By default it uses the face model that it remembers."""
        from earmark.api.face_gallery import FaceGallery
        from earmark.tasks.gallery_faces import remembered_face_model

        return FaceGallery(self, self.model.with_faces(face_model or remembered_face_model(self.path), system=system))

    def enroll(
        self,
        name: str,
        *samples: Sample | list[Sample],
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        check_voices: bool = True,
    ) -> Enrolled:
        """Add recordings or voiceprints to a person. A bad recording is a warning, or an error if none is good.

        `check_voices` warns of a file with several voices, and about doubles the time.
        """
        name, part = person_name(name), Part(channel, start, end)
        listed = [each for sample in samples for each in (sample if isinstance(sample, list) else [sample])]
        if not (given := [_voice_or_clip(each, part) for each in listed]):
            raise EarmarkError(f"There is nothing to enrol for {name}. Give one or more recordings.")
        # Checked first, so that a call that is stopped on the way has stored nothing.
        doubts = self._several_voices([each for each in given if isinstance(each, Clip)]) if check_voices else []
        voices = [(name, source, voice) for source, voice in self._voices(given, vad)]
        store(self.path, self.model, voices, result := Enrolled())
        for doubt in doubts if result.added else ():
            warn(doubt)
        return result.unless_all_failed(len(given))

    def enroll_from(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        root: PathLike | None = None,
        channel: int | None = None,
        vad: bool = True,
        allow_commands: bool = False,
        check_voices: bool = True,
        progress: Progress | None = None,
    ) -> Enrolled:
        """Enrol a folder for each person, a CSV list or a Kaldi data directory. Bad clips go to `failures`."""
        clips = clips_in(inputs, Part(channel), root, allow_commands)
        result = self.enroll_clips(clips, vad=vad, progress=progress)
        if check_voices and result.added:
            self.check_voices(clips, progress)
        return result

    def enroll_clips(self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None) -> Enrolled:
        """Add each clip to its `speaker`, and go on past bad ones."""
        result, named = Enrolled(), []
        for clip in clips:
            try:
                named.append(replace(clip, speaker=label_of(clip.id, clip.speaker)))
            except FormatError as error:
                result.failures.append(error)
        for batch in self._embedded(named, vad, progress):
            voices = [(clip.speaker or "", describe(clip.id), voice) for clip, voice in batch]
            store(self.path, self.model, voices, result)
        return result

    def check_voices(self, clips: Sequence[Clip], progress: Progress | None = None) -> None:
        """Warn of each enrolled clip that holds several voices."""
        for doubt in self._several_voices([clip for clip in clips if clip.speaker], progress):
            warn(doubt)

    def identify(
        self,
        sample: Sample,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> Identity:
        """Name the speaker. At most the share `false_accepts` of strangers gets any name.

        With `multi_speaker`, name the known person who is likeliest to be among those who speak.
        """
        require_calibration(self.model.data)
        search, part = self.checked_search(false_accepts, runners_up), Part(channel, start, end)
        if multi_speaker:
            from earmark.tasks.multi_speaker import identify_among

            return identify_among(search, self._groups(sample, part), false_accepts, runners_up)
        return search.identify(self._voice(sample, part, vad), false_accepts, runners_up)

    def identify_clips(
        self,
        clips: Sequence[Clip],
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        vad: bool = True,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[Identity | AudioError]:
        """Yield a result for each clip, or why there is none. Without a calibration it ranks, but names nobody."""
        search = self.checked_search(false_accepts, runners_up)
        if multi_speaker:
            from earmark.tasks.multi_speaker import identify_among, voices_in

            for each in voices_in(self.model.embedders, clips, progress):
                yield each if isinstance(each, AudioError) else identify_among(search, each, false_accepts, runners_up)
            return
        for batch in self._embedded(clips, vad, progress):
            for _, voice in batch:
                yield voice if isinstance(voice, AudioError) else search.identify(voice, false_accepts, runners_up)

    def verify(
        self,
        name: str,
        sample: Sample,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> Verdict:
        """Say whether the speaker is this person, judged by all of their clips.

        With `multi_speaker`, say whether this person is among those who speak.
        """
        check_share(false_accepts)
        person, part = read_person(self.path, self.model.data, name), Part(channel, start, end)
        if multi_speaker:
            from earmark.tasks.multi_speaker import verify_among

            return verify_among(self.model.data, self._groups(sample, part), person.verify, false_accepts)
        return person.verify(self._voice(sample, part, vad), false_accepts)

    def search(self) -> Search:
        """Everybody, ready to be scored, as the file has them now."""
        with self._lock:
            self._everybody = self._everybody or Everybody(self.path, self.model.data)
            return self._everybody.search()

    def people(self) -> list[Person]:
        """Everybody, in order of name."""
        with reading(self.path, missing_ok=True) as tables:
            return tables.people()

    def clips(self, name: str) -> list[Entry]:
        """A person's entries: one for each clip, modality and extractor."""
        with reading(self.path) as tables:
            return list(tables.entries([tables.person(name)]))

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        """With `merge`, `new` may be somebody who is already there, and gets the clips of `old`."""
        with writing(self.path) as tables:
            tables.rename(old, new, merge=merge)
        sweep(self.path)

    def forget(self, *names: str, clip: str | None = None) -> None:
        """Erase people from the file. With `clip`, a source or the start of a hash, erase only that clip of theirs."""
        sweep(self.path)
        with writing(self.path) as tables:
            for person in {tables.person(name) for name in names}:
                tables.remove(person, None if clip is None else _find_clip(tables, person, clip))
        sweep(self.path)
        if self._everybody:
            self.search()  # They leave the memory too.

    def export(self, path: PathLike, *names: str) -> None:
        """Write these people, or everybody: all that is stored to `.jsonl`, or only a table of them to `.csv`."""
        from earmark.tasks.gallery_transfer import export_people

        export_people(self.path, Path(path), names)

    def import_(
        self, source: PathLike | Voiceprints, *, speakers: PathLike | Mapping[str, str] | None = None
    ) -> Enrolled:
        """Add an export, another gallery or embeddings, whole or not at all. People of one name become one.

        Embeddings take their names from `speakers`, such as an utt2spk file, or else from ids like `name/clip`.
        """
        from earmark.formats.embeddings import SUFFIXES, read_embeddings
        from earmark.tasks.gallery_transfer import import_embeddings, import_people

        if isinstance(source, Voiceprints) or Path(source).suffix.lower() in SUFFIXES:
            made = source if isinstance(source, Voiceprints) else read_embeddings(source)
            return import_embeddings(self.path, self.model, made, speakers)
        if speakers is not None:
            raise EarmarkError(f"{source}: has its own names. Leave out --speakers, which is for embedding files.")
        return import_people(self.path, Path(source), None if self._given is None else self.model)

    def checked_search(self, false_accepts: float, runners_up: int) -> Search:
        check_share(false_accepts)
        check_runners_up(runners_up)
        return self.search()

    def _embedded(
        self, clips: Sequence[Clip], vad: bool, progress: Progress | None = None
    ) -> Iterator[list[tuple[Clip, Voice | AudioError]]]:
        for span in spans(len(clips), BATCH):
            batch, report = clips[span], counting_on(progress, span.start, len(clips))
            voices = by_clip(each.embed(batch, vad=vad, progress=report) for each in self.model.embedders)
            yield list(zip(batch, voices, strict=True))

    def _voices(self, given: Sequence[Voice | Clip], vad: bool) -> list[tuple[str, Voice | AudioError]]:
        """What each is called, and its voiceprints."""
        batches = self._embedded([each for each in given if isinstance(each, Clip)], vad)
        made = ((clip.id, voice) for batch in batches for clip, voice in batch)
        return [next(made) if isinstance(each, Clip) else ("<voiceprint>", self._checked(each)) for each in given]

    def _voice(self, sample: Sample, part: Part, vad: bool) -> Voice:
        ((_, voice),) = self._voices([_voice_or_clip(sample, part)], vad)
        return usable(voice)

    def _groups(self, sample: Sample, part: Part) -> list[Voice]:
        from earmark.tasks.multi_speaker import voices_of

        if not isinstance(clip := _voice_or_clip(sample, part), Clip):
            raise EarmarkError("A voiceprint cannot be split into speakers. Give the recording itself.")
        return voices_of(self.model.embedders, clip)

    def _several_voices(self, clips: Sequence[Clip], progress: Progress | None = None) -> list[str]:
        from earmark.tasks.diarize_enrol import several_voices

        return several_voices(self.model, clips, progress) if clips else []

    def _checked(self, voice: Voice) -> Voice:
        check_made_by(self.model.data, [Voiceprints.stack(["the voiceprint"], [each]) for each in voice])
        return voice


def _voice_or_clip(sample: Sample, part: Part) -> Voice | Clip:
    if isinstance(sample, Voiceprint):
        return (sample,)
    if isinstance(sample, tuple) and sample and isinstance(sample[0], Voiceprint):
        return cast(Voice, sample)
    audio = cast(Audio, sample)
    return Clip(describe(audio), Path(audio) if isinstance(audio, str) else audio, part)


def _find_clip(tables: Tables, person: int, wanted: str) -> str:
    clips = {
        entry.voiceprint.clip_hash
        for entry in tables.entries([person])
        if entry.source == wanted or (len(wanted) >= SHORT_HASH and entry.voiceprint.clip_hash.startswith(wanted))
    }
    if len(clips) != 1:
        raise EarmarkError(
            f"{tables.path}: {tables.name(person)} has {len(clips) or 'no'} clips called {describe(wanted)}. "
            "Give a hash from `earmark gallery list GALLERY NAME`."
        )
    return clips.pop()
