"""A recipe's speech, sounds and trials: those that its data names, or else simulated ones from the folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from earmark.audio.reading import Part
from earmark.errors import FitError, FormatError, warn
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.names import escape
from earmark.recipes import simulate
from earmark.recipes.corpora import read_librispeech, read_musan, read_rooms, read_voices, read_voxceleb
from earmark.recipes.nist import read_nist_clips, read_nist_trials
from earmark.recipes.run import Run
from earmark.recipes.trial_set import TrialSet, read_trial_list
from earmark.tasks.fingerprints import stamp
from earmark.training.augment import AugmentSettings
from earmark.training.held_out import by_speaker, sessions_in_turn
from earmark.training.settings import changed, require_within
from earmark.training.sources import find_recordings

CLIP_READERS: Mapping[str, Callable[..., list[Clip]]] = {
    "voxceleb": read_voxceleb,
    "librispeech": read_librispeech,
    "nist": read_nist_clips,
}
TRIAL_READERS: Mapping[str, Callable[..., TrialSet]] = {
    "trials": read_trial_list,
    "voices": read_voices,
    "nist": read_nist_trials,
}
SOUND_READERS: Mapping[str, Mapping[str, Callable[..., list[Path]]]] = {
    "rooms": {"openslr": read_rooms},
    "noise": {"musan": partial(read_musan, "noise")},
    "music": {"musan": partial(read_musan, "music")},
    "babble": {"musan": partial(read_musan, "speech")},
}
SOUND_SETTINGS = {"rooms": "room_folder", "noise": "noise_folder", "music": "music_folder", "babble": "babble_folder"}
ROLES = {
    "train": "the speech that the networks learn from",
    "backend": "the speech that the back ends learn from",
    "adapt": "speech of the target domain",
    "dev": "the trials to calibrate and fuse on",
    "eval": "the trials to report on",
    "rooms": "room responses",
    "noise": "noises",
    "music": "music",
    "babble": "speech for babble",
}
STAND_INS = 100  # Training speakers who stand in for those of the target domain.
MOST_PAIRED = 1000  # Clips, of which every pair is a trial.


@dataclass(frozen=True)
class Amounts:
    """How much of the data is used. Where 0 is the default, it means all."""

    speakers: int = 0  # Of each set that is learned from.
    clips: int = 0  # Of each of them.
    trial_speakers: int = 0
    trial_clips: int = 0
    seconds: float = 0.0  # Of each clip, unless a trial list names it.
    copies: int = 2  # Degraded copies of each clip, for the back ends.
    draws: int = 1000  # Of speakers, for the intervals.

    def __post_init__(self) -> None:
        counts = dict.fromkeys(("speakers", "clips", "trial_speakers", "trial_clips", "seconds"), (0, 1e9))
        require_within(self, counts | {"copies": (0, 20), "draws": (20, 10_000)})


AMOUNTS = {"smoke": Amounts(16, 2, 6, 4, 2.5, 1, 50), "small": Amounts(), "paper": Amounts()}


@dataclass(frozen=True, eq=False)
class Material:
    """Ask for the trials first: their speakers and files are then kept out of all speech that is learned from."""

    run: Run
    amounts: Amounts
    tested: list[TrialSet] = field(default_factory=list)

    def trials(self, role: str, otherwise: Callable[[], TrialSet]) -> TrialSet:
        if role in self.run.data:
            found, *others = self.run.data.read(role, read_trial_list, TRIAL_READERS)
            if others:
                raise FormatError(f"{self.run.data.source}: {role} is a list of several. Name one set of trials.")
            found = found.reduced(self.amounts.trial_speakers, self.amounts.trial_clips // 2)
        else:
            found = otherwise()
        self.tested.append(found.checked())
        return found

    def dev_and_eval(self, simulated: Callable[[str], TrialSet], prefix: str = "") -> tuple[TrialSet, TrialSet]:
        """`simulated` takes the name of a split."""
        dev, test = (self.trials(prefix + split, partial(simulated, split)) for split in ("dev", "eval"))
        check_apart(dev, test)
        return dev, test

    def speech(self, role: str, relative: str, *, speakers: int | None = None, clips: int | None = None) -> list[Clip]:
        """The speech named for `role`, or else that at `relative` in the folder."""
        found = self.run.data.clips(role, relative, CLIP_READERS)
        people, files = _identities([clip for each in self.tested for clip in each.used])
        kept = [clip for clip in found if clip.speaker not in people and clip.audio not in files]
        if not kept:
            raise FitError(f"{self.run.data.source}: all of {role} is also in the trials. Name other speakers.")
        if len(kept) < len(found):
            warn(f"{len(found) - len(kept):,} clips of {role} are of people in the trials, and are left out.")
        return self._some(kept, speakers or self.amounts.speakers, clips or self.amounts.clips)

    def named(self, role: str, otherwise: Callable[[], list[Clip]]) -> list[Clip]:
        return self.speech(role, "") if role in self.run.data else otherwise()

    @cached_property
    def train(self) -> list[Clip]:
        return self.speech("train", "speech/train")

    def by_telephone(self, clips: Sequence[Clip]) -> list[Clip]:
        return simulate.copies(self.run, "phone", clips, simulate.PHONE, simulate.PHONE_RATE)

    def stand_ins(self, name: str, how: AugmentSettings) -> list[Clip]:
        """For lack of other people: some training speakers, as they are and in the target's conditions."""
        clips = self._some(self.train, STAND_INS, 10)
        return [*clips, *simulate.copies(self.run, name, clips, self.with_sounds(how))]

    def to_pair(self, role: str, relative: str) -> list[Clip]:
        """Speech of the folder, to make trials of."""
        clips = find_clips(self.run.data.inside(relative, role))
        return self.few_enough(self._some(clips, self.amounts.trial_speakers, self.amounts.trial_clips))

    def few_enough(self, clips: Sequence[Clip]) -> list[Clip]:
        each = max(2, MOST_PAIRED // len(by_speaker(clips)))
        return list(clips) if len(clips) <= MOST_PAIRED else self._some(clips, MOST_PAIRED // each, each)

    def far_trials(self, split: str) -> TrialSet:
        clips = self.to_pair(split, f"speech/{split}")
        far = simulate.copies(self.run, "far", clips, self._with_split(simulate.FAR, split))
        return simulate.pair_trials(f"speech/{split} against simulated far-field copies", clips, far)

    def multi_trials(self, split: str) -> TrialSet:
        source = f"speech/{split} against simulated recordings of one to four people"
        clips = self.to_pair(split, f"speech/{split}")
        return simulate.multi_trials(self.run, source, clips, self._with_split(simulate.ROOM, split))

    def with_sounds(self, settings: AugmentSettings) -> AugmentSettings:
        """Augment with the training rooms and sounds, unless `settings` names its own."""
        return changed(settings, {name: each for name, each in self._sounds.items() if not getattr(settings, name)})

    @cached_property
    def _sounds(self) -> dict[str, str]:
        data, found = self.run.data, {}
        for role, setting in SOUND_SETTINGS.items():
            if role in data:
                sets = data.read(role, find_recordings, SOUND_READERS[role])
                found[setting] = self._listed([file for files in sets for file in files])
            elif data.has_inside(f"{role}/train"):
                found[setting] = self._listed(find_recordings(data.inside(f"{role}/train", role)))
        return found

    def _with_split(self, settings: AugmentSettings, split: str) -> AugmentSettings:
        """No room, noise or babbler is heard in two splits."""
        rooms, noises = (find_recordings(self.run.data.inside(f"{kind}/{split}", split)) for kind in ("rooms", "noise"))
        babble = find_recordings(self.run.data.inside("babble", split))[split == "eval" :: 2]
        folders = self._listed(rooms), self._listed(noises), self._listed(babble)
        return replace(settings, room_folder=folders[0], noise_folder=folders[1], babble_folder=folders[2])

    def _listed(self, files: Sequence[Path]) -> str:
        """A list serves as a folder of sounds. Its name changes when they do, and with it every key that holds it."""
        text = "path\n" + "".join('"{}"\n'.format(escape(str(file)).replace('"', '""')) for file in files)
        stage = self.run.keep(
            "sounds", list(map(stamp, files)), lambda new: (new / "all.csv").write_text(text, "utf-8")
        )
        return str(stage / "all.csv")

    def _some(self, clips: Sequence[Clip], speakers: int, each: int) -> list[Clip]:
        """Those with the most sessions and clips come first."""
        if speakers or each:
            groups = [*by_speaker(labelled).values()] if (labelled := [c for c in clips if c.speaker]) else []
            groups += [[clip] for clip in clips if not clip.speaker]
            groups.sort(key=lambda own: (-min(len({clip.session for clip in own}), 2), -len(own)))
            clips = [clip for own in groups[: speakers or None] for clip in sessions_in_turn(own)[: each or None]]
        return [shortened(clip, self.amounts.seconds) for clip in clips]


def shortened(clip: Clip, seconds: float) -> Clip:
    if not seconds:
        return clip
    part = clip.part
    return replace(clip, part=Part(part.channel, part.start, min(part.end or 1e9, part.start + seconds)))


def check_apart(dev: TrialSet, test: TrialSet) -> None:
    people, files = _identities(dev.used)
    if shared := next((clip for clip in test.used if clip.speaker in people or clip.audio in files), None):
        raise FitError(
            f"{dev.source}: shares {shared.speaker or shared.audio} with {test.source}, so the calibration would "
            "flatter the results. Name trials of other speakers."
        )


def size(clips: Sequence[Clip]) -> str:
    unlabelled = sum(not clip.speaker for clip in clips)
    text = f"{len(clips):,} clips of {len({clip.speaker for clip in clips} - {None}):,} speakers"
    return f"{text}, {unlabelled:,} of them unlabelled" if unlabelled else text


def _identities(clips: Sequence[Clip]) -> tuple[set[str], set[object]]:
    return {clip.speaker for clip in clips if clip.speaker}, {clip.audio for clip in clips}
