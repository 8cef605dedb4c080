"""Score RTTM files against a reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from earmark.errors import FormatError, warn
from earmark.formats.names import plain_name
from earmark.formats.paths import PathLike
from earmark.formats.rttm import Turn, read_rttm, read_uem
from earmark.metrics.diarization import COLLAR, Errors, diarization_errors


@dataclass(frozen=True)
class Scored:
    recording: str
    errors: Errors
    speakers: int  # In the reference.
    found: int


@dataclass(frozen=True)
class TurnEvaluation:
    system: str
    recordings: tuple[Scored, ...]

    @property
    def errors(self) -> Errors:
        return sum((each.errors for each in self.recordings), Errors())

    @property
    def right_count(self) -> int:
        return sum(each.speakers == each.found for each in self.recordings)

    def record(self) -> dict[str, object]:
        each = [
            {"recording": one.recording, **one.errors.rates(), "speakers": one.speakers, "found": one.found}
            for one in self.recordings
        ]
        totals = {**self.errors.rates(), "speech_seconds": self.errors.speech, "right_count": self.right_count}
        return {"system": self.system, **totals, "files": len(each), "recordings": each}


def evaluate_turns(
    reference: PathLike, system: PathLike, *, collar: float = COLLAR, overlap: bool = True, uem: PathLike | None = None
) -> TurnEvaluation:
    """Each side is an RTTM file or a folder of them. Recordings are matched by the ids inside."""
    truth, guess = _recordings(Path(reference)), _recordings(Path(system))
    if len(truth) == len(guess) == 1 and not (Path(reference).is_dir() or Path(system).is_dir()):
        guess = dict(zip(truth, guess.values(), strict=True))  # Naming both files has paired them.
    if not truth.keys() & guess.keys():
        raise FormatError(
            f"{system}: shares no recording with {reference} (they have {min(guess)} and {min(truth)}). "
            "Give a recording the same id in both."
        )
    regions = {}
    if uem is not None:
        regions = {
            plain_name(name): spans for path in _files(Path(uem), ".uem") for name, spans in read_uem(path).items()
        }
        if not truth.keys() & regions.keys():
            raise FormatError(f"{uem}: names no recording of {reference}, such as {min(truth)}. Use the same ids.")
        if unlisted := truth.keys() - regions.keys():
            warn(f"{uem}: lacks {len(unlisted):,} recording(s), such as {min(unlisted)}, which are not scored.")
        truth = {name: truth.get(name, []) for name in regions.keys() & (truth.keys() | guess.keys())}
    if missing := truth.keys() - guess.keys():
        warn(f"{system}: lacks {len(missing):,} recording(s), such as {min(missing)}, which count as missed.")
    if uem is None and (extra := guess.keys() - truth.keys()):
        warn(f"{reference}: lacks {len(extra):,} recording(s), such as {min(extra)}, which are not scored.")
    scored = []
    for name in sorted(truth):
        sides = truth[name], guess.get(name, [])
        errors = diarization_errors(*sides, collar=collar, overlap=overlap, regions=regions.get(name))
        scored.append(Scored(name, errors, *(len({turn.speaker for turn in turns}) for turns in sides)))
    return TurnEvaluation(str(system), tuple(scored))


def _recordings(source: Path) -> dict[str, list[Turn]]:
    found: dict[str, list[Turn]] = {}
    for path in _files(source, ".rttm"):
        for name, turns in (read_rttm(path) or {path.stem: []}).items():  # An empty file says that nobody speaks.
            if found.setdefault(plain_name(name), turns) is not turns:
                raise FormatError(f"{path}: has the recording {name}, as another file in {source} does. Keep one.")
    return found


def _files(source: Path, suffix: str) -> Iterator[Path]:
    found = sorted(source.rglob("[!.]*")) if source.is_dir() else [source]
    if not (paths := [path for path in found if path == source or path.suffix.lower() == suffix]):
        raise FormatError(f"{source}: holds no {suffix} file. Check the path.")
    yield from paths
