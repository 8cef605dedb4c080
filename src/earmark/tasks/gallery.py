"""A gallery of known people."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from earmark.audio.reading import Audio, Part, describe
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, EarmarkError, FormatError, ModelError, warn
from earmark.formats.clip import Clip
from earmark.formats.embeddings import SUFFIXES, read_embeddings
from earmark.formats.gallery import SHORT_HASH, Entry, Person, Tables, reading, sweep, writing
from earmark.formats.gallery_export import read_export, write_export, write_people
from earmark.formats.gallery_names import person_name
from earmark.formats.labels import labels_in_path, read_speakers
from earmark.formats.text import PathLike
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.output import check_writable
from earmark.tasks.embed import Progress
from earmark.tasks.gallery_model import Loaded, extractors_of, remembered_model
from earmark.tasks.gallery_search import RUNNERS_UP, Identity, Search, Voice, check_runners_up, likeness_to_others
from earmark.tasks.score import check_match, require_calibration
from earmark.tasks.shards import counting_on
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict

Sample = Audio | Voiceprint | Voice
BATCH = 256  # Clips that are embedded and then stored, so that a long job keeps what it has done.


@dataclass
class Enrolled:
    """What an enrolment did. All of it is on the disk."""

    added: Counter[str] = field(default_factory=Counter)  # New clips, by name.
    repeated: Counter[str] = field(default_factory=Counter)  # Clips that the person already had, by name.
    doubts: list[str] = field(default_factory=list)  # The warnings about clips that may be somebody else's.
    failures: list[EarmarkError] = field(default_factory=list)  # One for each clip that was left out.

    def as_json(self) -> list[dict[str, object]]:
        """An object for each person."""
        names = self.added + self.repeated
        return [{"name": name, "added": self.added[name], "repeated": self.repeated[name]} for name in names]

    def doubt(self, entry: Entry, why: str) -> None:
        self.doubts.append(
            f"{entry.source}: was enrolled as {entry.name}, but {why}. If it is somebody else, take it out with "
            f"`earmark gallery forget GALLERY NAME --clip {entry.voiceprint.clip_hash[:SHORT_HASH]}`."
        )
        warn(self.doubts[-1])

    def unless_all_failed(self, clips: int) -> "Enrolled":
        """Of this many clips, a bad one is a warning, or an error if none is good."""
        if len(self.failures) == clips:
            raise self.failures[0]
        for error in self.failures:
            warn(f"{error} The other clips were enrolled.")
        return self


class Gallery:
    """People in one file, and a model to recognise them with. `earmark.Gallery` is its public face."""

    def __init__(
        self, path: PathLike, model: Loaded | PathLike | None, load: Callable[[PathLike | None], Loaded]
    ) -> None:
        self.path, self._given, self._load = Path(path).expanduser(), model, load
        self._model: Loaded | None = None
        self._search: tuple[str, Search] | None = None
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
    def model(self) -> Loaded:
        """The model that was given, or else the one that the gallery remembers."""
        with self._lock:
            if self._model is None:
                with reading(self.path, missing_ok=True) as tables:
                    given = self._given or remembered_model(tables)
                model = self._load(given) if isinstance(given, str | os.PathLike | None) else given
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

    def enroll(
        self,
        name: str,
        *samples: Sample | list[Sample],
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
    ) -> Enrolled:
        """Add recordings or voiceprints to a person. A bad recording is a warning, or an error if none is good."""
        name, part = person_name(name), Part(channel, start, end)
        given = [each for sample in samples for each in (sample if isinstance(sample, list) else [sample])]
        if not given:
            raise EarmarkError(f"There is nothing to enrol for {name}. Give one or more recordings.")
        result = Enrolled()
        self.store([(name, source, voice) for source, voice in self._voices(given, part, vad)], result)
        return result.unless_all_failed(len(given))

    def enroll_clips(self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None) -> Enrolled:
        """Add each clip to its `speaker`, and go on past bad ones."""
        result, named = Enrolled(), []
        for clip in clips:
            try:
                named.append(replace(clip, speaker=label_of(clip.id, clip.speaker)))
            except FormatError as error:
                result.failures.append(error)
        for batch in self._embedded(named, vad, progress):
            self.store([(clip.speaker or "", describe(clip.id), voice) for clip, voice in batch], result)
        return result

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
    ) -> Identity:
        """Name the speaker. At most the share `false_accepts` of strangers gets any name."""
        require_calibration(self.model.data)
        search = self.checked_search(false_accepts, runners_up)
        return search.identify(self._voice(sample, Part(channel, start, end), vad), false_accepts, runners_up)

    def identify_clips(
        self,
        clips: Sequence[Clip],
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        vad: bool = True,
        progress: Progress | None = None,
    ) -> Iterator[Identity | AudioError]:
        """Yield a result for each clip, or why there is none. Without a calibration it ranks, but names nobody."""
        search = self.checked_search(false_accepts, runners_up)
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
    ) -> Verdict:
        """Say whether the speaker is this one person, judged by all of their clips."""
        model = self.model.data
        with reading(self.path) as tables:
            person = tables.person(name)
            search = Search(model, {person: name}, _stored(tables, extractors_of(model), [person]))
        if not search.names:
            raise ModelError(
                f"{self.path}: has no voiceprint of {person_name(name)} for this model. Enrol a recording."
            )
        return search.verify(self._voice(sample, Part(channel, start, end), vad), false_accepts)

    def search(self) -> Search:
        """Everybody, ready to be scored. After a write to the file, only those whom it changed are read again."""
        model = self.model.data
        with self._lock:
            with reading(self.path) as tables:
                revision = tables.fact("revision")
                if self._search and self._search[0] == revision:
                    return self._search[1]
                changed = tables.changed_since(self._search[0]) if self._search else None
                if changed is None:
                    self._search = None
                stored = _stored(tables, extractors_of(model), None if changed is None else sorted(changed))
                voiced = (person for people, _ in stored for person in people.tolist())
                names = tables.names() if changed is None else {person: tables.name(person) for person in voiced}
            if not all(np.isin(people, list(names)).all() for people, _ in stored):
                raise FormatError(f"{self.path}: is damaged (a clip belongs to nobody). Restore it from a copy.")
            search = Search(model, names, stored)
            self._search = revision, self._search[1].updated(changed or (), search) if self._search else search
            return self._search[1]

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
        if self._search:
            self.search()  # They leave the memory too.

    def export(self, path: PathLike, *names: str) -> None:
        """Write these people, or everybody: all that is stored to `.jsonl`, or only a table of them to `.csv`."""
        path = Path(path)
        if path.suffix.lower() not in (".jsonl", ".csv"):
            raise FormatError(f"{path}: the name does not say which format to write. End it in .jsonl or .csv.")
        check_writable(path, self.path)
        with reading(self.path) as tables:
            chosen = {number: tables.name(number) for number in map(tables.person, names)} or tables.names()
            if path.suffix.lower() == ".csv":
                wanted = set(chosen.values())
                write_people(path, [person for person in tables.people() if person.name in wanted])
                return
            model, entries = tables.fact("model"), list(tables.entries(chosen))
        write_export(path, model, entries)  # Writers need not wait for this.

    def import_(
        self, source: PathLike | Voiceprints, *, speakers: PathLike | Mapping[str, str] | None = None
    ) -> Enrolled:
        """Add an export, another gallery or embeddings, whole or not at all. People of one name become one.

        Embeddings take their names from `speakers`, such as an utt2spk file, or else from ids like `name/clip`.
        """
        result = Enrolled()
        if isinstance(source, Voiceprints) or Path(source).suffix.lower() in SUFFIXES:
            made = source if isinstance(source, Voiceprints) else read_embeddings(source)
            labels = speakers if speakers is None or isinstance(speakers, Mapping) else read_speakers(speakers)
            names = [label_of(i, labels_in_path(i)[0] if labels is None else labels.get(i)) for i in made.ids]
            self._check([made])
            self.store(zip(names, map(describe, made.ids), zip(made), strict=True), result)
            return result
        if speakers is not None:
            raise EarmarkError(f"{source}: has its own names. Leave out --speakers, which is for embedding files.")
        if Path(source).suffix.lower() == ".jsonl":
            model, entries = read_export(Path(source))
        else:
            with reading(Path(source)) as tables:
                model, entries = tables.fact("model"), list(tables.entries())
        if not entries:
            raise FormatError(f"{source}: holds nobody. Check the step that wrote it.")
        if self._given:
            model = self.model.source
            if not set(extractors_of(self.model.data)) <= {entry.voiceprint.extractor for entry in entries}:
                raise ModelError(f"{source}: was not made with {self.model.data.name}. Leave out --model.")
        with writing(self.path, create=True) as tables:
            _add(tables, entries, model, result)
        return result

    def checked_search(self, false_accepts: float, runners_up: int) -> Search:
        check_share(false_accepts)
        check_runners_up(runners_up)
        return self.search()

    def _embedded(
        self, clips: Sequence[Clip], vad: bool, progress: Progress | None = None
    ) -> Iterator[list[tuple[Clip, Voice | AudioError]]]:
        for first in range(0, len(clips), BATCH):
            report = counting_on(progress, first, len(clips))
            batch = clips[first : first + BATCH]
            made = zip(*(each.embed(batch, vad=vad, progress=report) for each in self.model.embedders), strict=True)
            voices = [next((one for one in voice if isinstance(one, AudioError)), voice) for voice in made]
            yield list(zip(batch, voices, strict=True))

    def _voices(self, samples: Sequence[Sample], part: Part, vad: bool) -> list[tuple[str, Voice | AudioError]]:
        """What each sample is called, and its voiceprints."""
        given = [_voice_or_clip(sample, part) for sample in samples]
        batches = self._embedded([each for each in given if isinstance(each, Clip)], vad)
        made = ((clip.id, voice) for batch in batches for clip, voice in batch)
        return [next(made) if isinstance(each, Clip) else ("<voiceprint>", self._checked(each)) for each in given]

    def _voice(self, sample: Sample, part: Part, vad: bool) -> Voice:
        ((_, voice),) = self._voices([sample], part, vad)
        if isinstance(voice, AudioError):
            raise voice
        return voice

    def _checked(self, voice: Voice) -> Voice:
        self._check([Voiceprints.stack(["the voiceprint"], [each]) for each in voice])
        return voice

    def _check(self, sets: Sequence[Voiceprints]) -> None:
        """Refuse voiceprints that the model did not make."""
        model = self.model.data
        if len(sets) != len(model.systems):
            raise ModelError(f"{model.name}: needs a voiceprint for each of {len(model.systems)} systems. Give audio.")
        for system, voiceprints in zip(model.systems, sets, strict=True):
            check_match(model, system, voiceprints)
            voiceprints.check()
            if voiceprints.extractor != system.extractor_id:
                raise ModelError(f"{model.name}: is not known to have made these vectors. Embed the clips with it.")

    def store(
        self, clips: Iterable[tuple[str, str, Voice | AudioError]], result: Enrolled, faces: Sequence[Entry] = ()
    ) -> None:
        """Add (name, source, voice), and the entries in `faces`, in one transaction."""
        model, entries = self.model, []
        for name, source, voice in clips:
            if isinstance(voice, AudioError):
                result.failures.append(voice)
                continue
            clip = voice[0].clip_hash or hashlib.sha256(voice[0].vector.astype("<f4").tobytes()).hexdigest()[:32]
            entries += [Entry(name, source, replace(each, clip_hash=clip)) for each in voice]
        if not (entries or faces):
            return
        with writing(self.path, create=True) as tables:
            new = _add(tables, [*entries, *faces], model.source, result)
            doubts = {
                key: f"is also enrolled as {min(others)}"
                for key, entry in new.items()
                if (others := set(tables.holders(key[1])) - {entry.name})
            }
            people, stored = tables.voiceprints(extractors_of(model.data)[0], {person for person, _ in new})
        llrs = likeness_to_others(model.data, people, stored)
        for row in np.flatnonzero(llrs < 0).tolist():
            doubts[people[row], stored.ids[row]] = (
                f"does not sound like that person's other clips (LLR {llrs[row]:.1f})"
            )
        for key, entry in new.items():
            if key in doubts:
                result.doubt(entry, doubts[key])


def _voice_or_clip(sample: Sample, part: Part) -> Voice | Clip:
    if isinstance(sample, Voiceprint):
        return (sample,)
    if isinstance(sample, tuple) and sample and isinstance(sample[0], Voiceprint):
        return cast(Voice, sample)
    return Clip(describe(audio := cast(Audio, sample)), audio, part)


def label_of(clip: str, speaker: str | None) -> str:
    if not speaker:
        raise FormatError(f"{describe(clip)}: has no speaker. Put it in a folder named after one, or list its speaker.")
    try:
        return person_name(speaker)
    except FormatError as error:
        raise FormatError(f"{describe(clip)}: {error}") from None


def _stored(
    tables: Tables, extractors: Sequence[str], people: Sequence[int] | None = None
) -> list[tuple[np.ndarray, Voiceprints]]:
    tables.check_extractors(extractors)
    return [tables.voiceprints(extractor, people) for extractor in extractors]


def _add(tables: Tables, entries: Sequence[Entry], model: str, result: Enrolled) -> dict[tuple[int, str], Entry]:
    """Store and count entries. Returns the new clips by person and hash, under the names that the gallery spells."""
    fresh = tables.add(entries, model)
    numbers = {name: tables.person(name) for name in {entry.name for entry in entries}}
    names = {number: tables.name(number) for number in numbers.values()}
    new: dict[tuple[int, str], Entry] = {}
    for entry, is_new in zip(entries, fresh, strict=True):
        if is_new:
            person = numbers[entry.name]
            new.setdefault((person, entry.voiceprint.clip_hash), replace(entry, name=names[person]))
    # A clip has an entry for each extractor, so it was given as often as any one of those was.
    given = Counter((each.name, each.voiceprint.clip_hash, each.voiceprint.extractor) for each in entries)
    clips: Counter[str] = Counter()
    for (name, _), times in {key[:2]: times for key, times in given.items()}.items():
        clips[names[numbers[name]]] += times
    added = Counter(entry.name for entry in new.values())
    result.added.update(added)
    result.repeated.update(clips - added)
    return new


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
