"""VoxCeleb, LibriSpeech, TIMIT, MUSAN, OpenSLR's rooms and the VOiCES 2019 challenge, as they are distributed."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from earmark.errors import FormatError
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.paths import absolute
from earmark.formats.text import read_lines
from earmark.formats.trials import read_trials
from earmark.recipes.trial_set import TrialSet

VOXCELEB = re.compile(r"(^|/)(?P<speaker>id\d{5})/(?P<video>[^/]+)/(?P<number>\d+)\.\w+$")
LIBRISPEECH = re.compile(r"/(?P<speaker>\d+)/(?P<chapter>\d+)/(?P=speaker)-(?P=chapter)-\d+\.\w+$")
# Some copies are in lower case, and some have a converted SA1.WAV.wav beside each SA1.WAV.
TIMIT = re.compile(r"/(?P<part>[^/]*)/DR[1-8]/(?P<speaker>[FM][A-Z]{3}\d)/(?P<sentence>S[AIX]\d+)\.[^/]+$", re.I)
SPLITS = ("train", "dev", "eval")
VOICES_SPEAKER = re.compile(r"-(sp\d{4})-")
ROOM_LISTS = ("simulated_rirs/smallroom", "simulated_rirs/mediumroom", "real_rirs_isotropic_noises")


def read_voxceleb(path: Path) -> list[Clip]:
    """VoxCeleb 1 or 2, or a part such as `dev`. A video is a session. A clip in two formats counts once."""
    clips: dict[tuple[str, ...], Clip] = {}
    for clip in find_clips(path):
        if match := VOXCELEB.search(clip.id):
            labelled = replace(clip, speaker=match["speaker"], session=match["video"])
            clips.setdefault(match.group("speaker", "video", "number"), labelled)
    return _required(list(clips.values()), path, "VoxCeleb", "id10001/1zcIwhmdeo4/00001.wav")


def read_librispeech(path: Path) -> list[Clip]:
    """The whole corpus, or any of its subsets. A chapter is a session."""
    return _required(_librispeech(find_clips(path)), path, "LibriSpeech", "19/198/19-198-0000.flac")


def read_timit(path: Path) -> list[Clip]:
    """The 462 speakers of TRAIN, or those of TEST if it stands alone. Each has one session."""
    return _required(_timit(find_clips(path)), path, "TIMIT", "TRAIN/DR1/FCJF0/SA1.WAV")


def read_speakers(path: Path, allow_commands: bool = False) -> list[Clip]:
    """Either corpus, known by its files' names; the test data, whose splits are joined; or any labelled INPUT."""
    if splits := [path / "speech" / split for split in SPLITS if (path / "speech" / split).is_dir()]:
        return find_clips(splits, root=path / "speech")
    if all((path / split).is_dir() for split in SPLITS):
        return find_clips([path / split for split in SPLITS], root=path)
    clips = find_clips(path, allow_commands=allow_commands)
    if not path.is_dir() or (path / "wav.scp").exists():  # A list gives its own labels.
        return clips
    return _timit(clips) or (found if len(found := _librispeech(clips)) == len(clips) else clips)


def timit_sentence(clip: Clip) -> str | None:
    """Its name, such as SX127, if the clip is TIMIT's."""
    return match["sentence"].upper() if (match := _match(TIMIT, clip)) else None


def read_musan(kind: str, path: Path) -> list[Path]:
    """Its `noise`, `music` or `speech`. Music with vocals is left out, since it would add another voice."""
    folder = _inside(path, "musan", kind)
    lines = (line.split() for file in folder.glob("*/ANNOTATIONS") for _, line in read_lines(file))
    sung = {fields[0] for fields in lines if fields[2:3] == ["Y"]} if kind == "music" else set()
    return [file for clip in find_clips(folder) if (file := Path(str(clip.audio))).stem not in sung]


def read_rooms(path: Path) -> list[Path]:
    """The small, medium and real rooms of RIRS_NOISES (OpenSLR 28). Noises lie beside them, so its lists are read."""
    root = _inside(path, "RIRS_NOISES", "simulated_rirs").parent
    lists = [root / folder / "rir_list" for folder in ROOM_LISTS]
    return [
        root.joinpath(*PurePosixPath(line.split()[-1]).parts[1:])  # Each line ends in RIRS_NOISES/...
        for file in [file for file in lists if file.exists()] or lists
        for _, line in read_lines(file)
    ]


def read_voices(path: Path, part: str = "dev") -> TrialSet:
    """The speaker recognition task's `dev` or `eval` part, from any folder above its audio, lists and key."""
    if part not in ("dev", "eval"):
        raise FormatError(f"{path}: VOiCES has no part {part!r}. Choose dev or eval.")
    audio, key = only(path, f"sid_{part}"), only(path, f"*{part}*trial-keys.lst")
    files = {Path(clip.id).stem: Path(str(clip.audio)) for clip in find_clips(audio)}
    models = dict(line.split()[:2] for _, line in read_lines(only(path, f"{part}-enroll.lst")) if line.split()[1:])
    trials = read_trials(key, labelled=True)
    clips = {}
    for name in (*trials.enrol_ids, *trials.test_ids):
        stem = PurePosixPath(models.get(name, name)).name.removesuffix(".wav")
        speaker = VOICES_SPEAKER.search(stem)  # The evaluation part's names say nothing.
        clips[name] = Clip(name, files.get(stem, audio / f"{stem}.wav"), speaker=speaker[1] if speaker else None)
    return TrialSet(f"VOiCES {part}", trials, clips)


def only(folder: Path, pattern: str) -> Path:
    """The one file or folder of this name, near the top of `folder`."""
    for depth in range(5):
        if found := sorted(each for each in folder.glob("*/" * depth + pattern) if not each.name.startswith(".")):
            if found[1:]:
                raise FormatError(f"{folder}: holds both {found[0]} and {found[1]}. Name a folder with only one.")
            return found[0]
    raise FormatError(f"{folder}: holds nothing named {pattern}. Name the folder that the corpus was unpacked in.")


def _librispeech(clips: list[Clip]) -> list[Clip]:
    matches = ((clip, _match(LIBRISPEECH, clip)) for clip in clips)
    return [replace(clip, speaker=match["speaker"], session=match["chapter"]) for clip, match in matches if match]


def _timit(clips: list[Clip]) -> list[Clip]:
    matches = [(clip, match) for clip in clips if (match := _match(TIMIT, clip))]
    sentences: dict[tuple[str, str], Clip] = {}
    for clip, match in [pair for pair in matches if pair[1]["part"].upper() == "TRAIN"] or matches:
        speaker = match["speaker"].upper()
        sentences.setdefault((speaker, match["sentence"].upper()), replace(clip, speaker=speaker, session=None))
    return list(sentences.values())


def _match(pattern: re.Pattern[str], clip: Clip) -> re.Match[str] | None:
    return pattern.search(absolute(clip.audio).as_posix()) if isinstance(clip.audio, Path) else None


def _required(clips: list[Clip], path: Path, corpus: str, example: str) -> list[Clip]:
    if not clips:
        raise FormatError(f"{path}: is not {corpus}, since it holds no file like {example}. Check the path.")
    return clips


def _inside(path: Path, corpus: str, part: str) -> Path:
    for folder in path / part, path / corpus / part:
        if folder.is_dir():
            return folder
    raise FormatError(f"{path}: is not {corpus}, since it has no folder {part}. Name the folder that was unpacked.")
