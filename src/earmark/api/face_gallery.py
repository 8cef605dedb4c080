"""What `Gallery.with_faces` gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from earmark.audio.reading import Audio
from earmark.backend.arrays import spans
from earmark.errors import AudioError, EarmarkError
from earmark.formats.boxes import Box, boxes_for
from earmark.formats.clip import Clip
from earmark.formats.gallery import reading
from earmark.formats.gallery_names import person_name
from earmark.formats.gallery_records import FACE, VOICE
from earmark.formats.paths import PathLike
from earmark.tasks.audio_visual import AudioVisual, AvVerdict
from earmark.tasks.clips import clip_of, usable
from earmark.tasks.faces import NO_FACE, mean_face
from earmark.tasks.gallery_enrol import BATCH, Enrolled
from earmark.tasks.gallery_faces import AvIdentity, FaceSearch, store_observed
from earmark.tasks.gallery_reading import read_person
from earmark.tasks.gallery_search import RUNNERS_UP
from earmark.tasks.multi_speaker import verify_among
from earmark.tasks.observe import Observed, observe
from earmark.tasks.shards import Progress, counting_on
from earmark.tasks.verify import FALSE_ACCEPTS

if TYPE_CHECKING:
    from earmark.api.gallery import Gallery


class FaceGallery:
    """A gallery that uses faces too, from `Gallery.with_faces`. Threads may share one."""

    def __init__(self, gallery: "Gallery", judge: AudioVisual) -> None:
        self.gallery, self.judge, self._engine = gallery, judge, judge.watcher.spec.id
        self._search: FaceSearch | None = None
        with reading(gallery.path, missing_ok=True) as tables:
            tables.check_extractors([self._engine], FACE)

    def enroll(
        self,
        name: str,
        *recordings: Audio,
        boxes: Sequence[Box] = (),
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
    ) -> Enrolled:
        """Add videos, photographs and audio to a person. `boxes` marks their face in a single recording."""
        if not recordings or (boxes and recordings[1:]):
            raise EarmarkError(f"Give one or more recordings of {person_name(name)}, and with boxes just one.")
        clips = [replace(clip_of(each, channel, start, end), speaker=person_name(name)) for each in recordings]
        return self.enroll_clips(clips, boxes={clips[0].id: boxes}, vad=vad).unless_all_failed(len(clips))

    def enroll_clips(
        self,
        clips: Sequence[Clip],
        *,
        boxes: PathLike | Mapping[str, Sequence[Box]] | None = None,
        vad: bool = True,
        progress: Progress | None = None,
    ) -> Enrolled:
        """Add each clip's voice and face to its `speaker`, and go on past bad ones."""
        result, marked = Enrolled(), boxes_for([clip.id for clip in clips], boxes)
        for batch in self._observed(clips, False, marked, vad, progress):
            store_observed(self.gallery.path, self.judge, batch, result)
        return result

    def verify(
        self,
        name: str,
        recording: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> AvVerdict:
        """Say whether this person is in the recording, judged by all of their clips."""
        self.judge.check(false_accepts)
        entries = self.gallery.clips(name)
        face = mean_face([each.voiceprint.vector for each in entries if each.voiceprint.extractor == self._engine])
        spoken = {e.voiceprint.clip_hash: e.voiceprint.speech_seconds for e in entries if e.modality == VOICE}
        ((_, seen),) = next(self._observed([clip_of(recording, channel, start, end)], multi_speaker, {}, vad, None))
        test, model, voice = usable(seen), self.judge.model.data, None
        if spoken and test.voices:
            compare = read_person(self.gallery.path, model, name).verify
            judge = partial(verify_among, model, test.voices, compare)
            voice = judge(false_accepts) if multi_speaker else compare(test.voices[0], false_accepts)
        lacks = ["no speech"] * (not spoken) + [NO_FACE] * (face is None)
        missing = [f"{person_name(name)}: has {each} in the gallery" for each in lacks]
        return self.judge.verdict(voice, face, sum(spoken.values()), missing, test, false_accepts)

    def identify(
        self,
        recording: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> AvIdentity:
        """Name the known person who is likeliest to be in the recording."""
        clips = [clip_of(recording, channel, start, end)]
        (result,) = self.identify_clips(
            clips, false_accepts=false_accepts, runners_up=runners_up, vad=vad, multi_speaker=multi_speaker
        )
        return usable(result)

    def identify_clips(
        self,
        clips: Sequence[Clip],
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        vad: bool = True,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[AvIdentity | AudioError]:
        """Yield a result for each clip, or why there is none."""
        self.judge.require_calibration()
        voices, search = self.gallery.checked_search(false_accepts, runners_up), self._search
        if search is None or search.voices is not voices:  # Any write to the file, of a face too, gives a new `voices`.
            search = self._search = FaceSearch(self.gallery.path, self.judge, voices)
        identify = partial(search.identify, false_accepts=false_accepts, runners_up=runners_up, several=multi_speaker)
        for batch in self._observed(clips, multi_speaker, {}, vad, progress):
            yield from (seen if isinstance(seen, AudioError) else identify(seen) for _, seen in batch)

    def _observed(
        self,
        clips: Sequence[Clip],
        several: bool,
        boxes: Mapping[str, Sequence[Box]],
        vad: bool,
        progress: Progress | None,
    ) -> Iterator[list[tuple[Clip, Observed | AudioError]]]:
        for span in spans(len(clips), BATCH):
            report = counting_on(progress, span.start, len(clips))
            batch = clips[span]
            seen = observe(self.judge.model, self.judge.watcher, batch, [several] * len(batch), boxes, vad, report)
            yield list(zip(batch, seen, strict=True))
