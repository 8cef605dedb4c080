"""Move people out of a gallery and into one, without their recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from earmark.audio.reading import describe
from earmark.errors import FormatError, ModelError
from earmark.formats.gallery import reading, writing
from earmark.formats.gallery_export import read_export, write_export, write_people
from earmark.formats.labels import labels_in_path, read_speakers
from earmark.formats.paths import PathLike
from earmark.formats.voiceprint import Voiceprints
from earmark.output import check_writable
from earmark.tasks.gallery_enrol import Enrolled, add_entries, check_made_by, label_of, store
from earmark.tasks.gallery_model import Loaded, extractors_of


def export_people(gallery: Path, path: Path, names: Sequence[str]) -> None:
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise FormatError(f"{path}: the name does not say which format to write. End it in .jsonl or .csv.")
    check_writable(path, gallery)
    with reading(gallery) as tables:
        chosen = {number: tables.name(number) for number in map(tables.person, names)} or tables.names()
        if path.suffix.lower() == ".csv":
            wanted = set(chosen.values())
            write_people(path, [person for person in tables.people() if person.name in wanted])
            return
        model, entries = tables.fact("model"), list(tables.entries(chosen))
    write_export(path, model, entries)  # Writers need not wait for this.


def import_embeddings(
    gallery: Path, model: Loaded, made: Voiceprints, speakers: PathLike | Mapping[str, str] | None
) -> Enrolled:
    labels = speakers if speakers is None or isinstance(speakers, Mapping) else read_speakers(speakers)
    given = [labels_in_path(clip)[0] if labels is None else labels.get(clip) for clip in made.ids]
    checked = {label: label_of(clip, label) for label, clip in dict(zip(given, made.ids, strict=True)).items()}
    names = [checked[label] for label in given]
    check_made_by(model.data, [made])
    store(gallery, model, zip(names, map(describe, made.ids), zip(made), strict=True), result := Enrolled())
    return result


def import_people(gallery: Path, source: Path, model: Loaded | None) -> Enrolled:
    """Add an export or another gallery. A new gallery remembers `model`, or else the source's own."""
    if source.suffix.lower() == ".jsonl":
        remembered, entries = read_export(source)
    else:
        with reading(source) as tables:
            remembered, entries = tables.fact("model"), list(tables.entries())
    if not entries:
        raise FormatError(f"{source}: holds nobody. Check the step that wrote it.")
    if model and not set(extractors_of(model.data)) <= {entry.voiceprint.extractor for entry in entries}:
        raise ModelError(f"{source}: was not made with {model.data.name}. Leave out --model.")
    with writing(gallery, create=True) as tables:
        add_entries(tables, entries, model.source if model else remembered, result := Enrolled())
    return result
