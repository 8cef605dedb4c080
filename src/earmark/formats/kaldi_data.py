"""Kaldi data directories: `wav.scp`, with `segments` and `utt2spk` if they are there."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from earmark.audio.reading import Part
from earmark.errors import AudioError, FormatError
from earmark.formats.clip import Clip, Command
from earmark.formats.kaldi_script import read_script, search_folders
from earmark.formats.labels import read_speakers, write_map
from earmark.formats.names import escape, unescape
from earmark.formats.paths import PathLike, find_file
from earmark.formats.text import excerpt, number
from earmark.output import whole

# Only options that leave the sound as it is. Anything else makes it an ordinary command.
_SPH2PIPE = re.compile(
    r"""(?:\S*/)?sph2pipe(?:\s+(?:-f\s*(?:wav|rif|sph)|-p|-c\s*(?P<channel>[1-9])))*"""
    r"""\s+(?P<file>[\w./+@%:,=][\w./+@%:,=-]*|"[^"$`\\]+"|'[^']+')"""
)


def read_data_directory(script: Path, *, root: Path | None = None, allow_commands: bool = False) -> list[Clip]:
    """Read the clips of `script`. If it is called `wav.scp`, the files beside it count too."""
    folders = [root] if root else search_folders(script)
    recordings = {
        key: _recording(f"{script}, line {line}", value, folders, allow_commands)
        for line, key, value in read_script(script)
    }
    segments, utt2spk, utt2session = (
        path if script.name == "wav.scp" and (path := script.with_name(name)).exists() else None
        for name in ("segments", "utt2spk", "utt2session")
    )
    speakers, sessions = (read_speakers(path) if path else {} for path in (utt2spk, utt2session))
    if not segments:
        return [
            Clip(key, audio, Part(channel), speakers.get(key), sessions.get(key))
            for key, (audio, channel) in recordings.items()
        ]
    clips = []
    for line, key, value in read_script(segments):
        recording, part = _segment(f"{segments}, line {line}", value)
        if recording not in recordings:
            raise FormatError(f"{segments}, line {line}: the recording {recording} is not in {script}. Add it there.")
        audio, channel = recordings[recording]
        part = Part(channel or part.channel, part.start, part.end)
        clips.append(Clip(key, audio, part, speakers.get(key), sessions.get(key) if utt2session else recording))
    return clips


def _recording(
    place: str, value: str, folders: Sequence[Path], allow_commands: bool
) -> tuple[Path | Command, int | None]:
    if not value.endswith("|"):
        quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "\"'"
        return find_file(value[1:-1] if quoted else value, *folders), None
    command = value[:-1].strip()
    if match := _SPH2PIPE.fullmatch(command):
        return find_file(shlex.split(match["file"])[0], *folders), int(match["channel"] or 0) or None
    if not allow_commands:
        raise FormatError(
            f"{place}: {excerpt(value)} is a shell command. If you trust this file, pass --allow-commands to run it."
        )
    return Command(command), None


def _segment(place: str, value: str) -> tuple[str, Part]:
    recording, *fields = value.split()
    with suppress(AudioError, ValueError):
        match [number(field) for field in fields]:
            case [float(start), float(end), *side] if len(side) < 2:
                channel = int(fields[2]) + 1 if side else None
                return unescape(recording), Part(channel, start, None if end == -1 else end)
    raise FormatError(f"{place}: {excerpt(value)} is no span. Write 'clip recording start end', in seconds.")


def write_data_directory(folder: PathLike, clips: Sequence[Clip]) -> None:
    """Write `clips` as a data directory. A clip without a speaker is its own speaker, as Kaldi asks."""
    cut = any(clip.part != Part() for clip in clips)
    sources = {clip.id: _source(clip) for clip in clips}
    recordings = {source: key for key, source in reversed(sources.items())}  # Each is named after its first clip.
    lines = [f"{escape(key)} {source}\n" for key, source in sources.items() if not cut or recordings[source] == key]
    speakers = {clip.id: clip.speaker or clip.id for clip in clips}
    spk2utt: dict[str, list[str]] = {}
    for key in sorted(speakers, key=escape):
        spk2utt.setdefault(speakers[key], []).append(key)
    with whole(folder) as draft:
        write_map(draft / "utt2spk", speakers)
        write_map(draft / "spk2utt", spk2utt)
        (draft / "wav.scp").write_bytes("".join(sorted(lines)).encode(errors="surrogateescape"))
        if cut:
            write_map(
                draft / "segments", {clip.id: [recordings[sources[clip.id]], *_span(clip.part)] for clip in clips}
            )
        if sessions := {clip.id: clip.session for clip in clips if clip.session}:
            write_map(draft / "utt2session", sessions)


def _source(clip: Clip) -> str:
    if isinstance(clip.audio, Command):
        return str(clip.audio)
    if not isinstance(clip.audio, str | os.PathLike):
        raise FormatError(f"{clip.id}: is not in a file, so wav.scp cannot name it. Save it first.")
    path = str(Path(clip.audio).absolute())
    if re.search(r"[\r\n]|[|\s]\Z", path):  # Kaldi would take such a name for a command, or for more lines.
        raise FormatError(f"{excerpt(path)}: this name cannot stand in wav.scp. Rename the file.")
    return path


def _span(part: Part) -> list[str]:
    channel = [str(part.channel - 1)] if part.channel else []
    return [str(part.start), "-1" if part.end is None else str(part.end), *channel]
