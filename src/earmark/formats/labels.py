"""Who speaks in which clip: utt2spk files, enrolment maps and the layout of paths."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from earmark.errors import FormatError
from earmark.formats.names import escape, plain_name, unescape
from earmark.formats.paths import PathLike
from earmark.formats.table import ListKind, read_table
from earmark.output import whole

CLIP_HEADING = r"(utt|utterance|clip|seg|segment|rec|recording)(id|name)?s?|id|key"
PATH_HEADING = r"(audio|wav|clip|sound|recording|relative|full)?(file|path|filepath|filename)s?|audio|wav"
SPEAKER_HEADING = r"(speaker|spk|spkr|person|subject|client|talker)(id|name|label)?|name|label|who"

SPEAKERS = ListKind(
    example="'clip speaker'",
    headings={"clip": f"{CLIP_HEADING}|{PATH_HEADING}", "speaker": SPEAKER_HEADING},
    required=("clip", "speaker"),
    orders=("clip speaker",),
)
ENROLMENTS = ListKind(
    example="'model clip1 clip2'",
    headings={
        "model": rf"(model|enroll?(ment)?)(id)?|{SPEAKER_HEADING}",
        "clip": rf"({CLIP_HEADING}|{PATH_HEADING})\d*",
    },
    required=("model", "clip"),
    orders=("model clip",),
    ragged=True,
)


def read_speakers(path: PathLike) -> dict[str, str]:
    """Read the speaker of each clip from Kaldi's `utt2spk`, or from a table with both columns."""
    layout, rows = read_table(path, SPEAKERS)
    columns = layout.roles.index("clip"), layout.roles.index("speaker")
    speakers: dict[str, str] = {}
    for number, fields in rows:
        clip, speaker = unescape(fields[columns[0]]), plain_name(unescape(fields[columns[1]]))
        if speakers.setdefault(clip, speaker) != speaker:
            raise FormatError(f"{path}, line {number}: gives {clip} to {speaker} after {speakers[clip]}. Keep one.")
    return speakers


def read_enrolments(path: PathLike) -> dict[str, list[str]]:
    """Read the clips of each model. A model has one line, as in Kaldi's `spk2utt`, or one per clip, as NIST's do."""
    layout, rows = read_table(path, ENROLMENTS)
    model, clip = layout.roles.index("model"), layout.roles.index("clip")
    # Under `clip 1` and `clip 2` are two clips, but under `clip` and `path` two names of one.
    stems = [re.sub(r"[\W\d_]", "", heading.lower()) for heading in layout.fields(layout.header.lstrip("# "))]
    columns = [i for i, stem in enumerate(stems) if stem == stems[clip]] if layout.header else [clip]
    models: dict[str, dict[str, None]] = {}
    for _, fields in rows:
        clips = [*(fields[i] for i in columns), *fields[len(layout.roles) :]]
        models.setdefault(unescape(fields[model]), {}).update({unescape(name): None for name in clips if name})
    return {name: list(clips) for name, clips in models.items()}


def write_map(path: PathLike, values: Mapping[str, str | Iterable[str]]) -> None:
    """Write lines `key value...` in Kaldi's byte order: an `utt2spk`, a `spk2utt` or an enrolment map."""
    rows = [[key, value] if isinstance(value, str) else [key, *value] for key, value in values.items()]
    with whole(path) as draft:
        draft.write_bytes("".join(sorted(" ".join(map(escape, row)) + "\n" for row in rows)).encode())


def labels_in_path(relative: str) -> tuple[str | None, str | None]:
    """The speaker and session of `<speaker>/<session>/clip` or `<speaker>/clip`."""
    path = PurePosixPath(relative)
    folders = () if path.is_absolute() or ".." in path.parts else path.parts[:-1]
    return (folders[0] if folders else None), "/".join(folders[1:]) or None
