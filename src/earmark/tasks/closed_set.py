"""Rank the speakers that a closed-set model was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from earmark.audio.reading import Audio
from earmark.errors import AudioError
from earmark.extractors.closed_set import Classifier
from earmark.formats.clip import Clip
from earmark.formats.paths import PathLike
from earmark.frontend.windows import RATE
from earmark.model.closed_set import read_closed_set
from earmark.model.folder import MANIFEST, undamaged
from earmark.model.names import user_path
from earmark.tasks.clips import clip_of, usable
from earmark.tasks.embed import Progress
from earmark.tasks.gallery_search import RUNNERS_UP, check_runners_up
from earmark.tasks.spoken import spoken
from earmark.tasks.workers import chosen_workers, threads

CAUTION = "A closed-set model always names one of its speakers, even for a stranger."


@dataclass(frozen=True)
class Guess:
    name: str
    probability: float


@dataclass(frozen=True)
class Ranking:
    """The likeliest of the model's speakers. The probabilities hold only if one of them is speaking."""

    name: str
    probability: float
    speech_seconds: float
    runners_up: tuple[Guess, ...]  # Best first.

    def as_json(self) -> dict[str, object]:
        """With no `llr`, since nothing weighs the name against a stranger."""
        return asdict(self) | {"llr": None, "closed_set": True, "note": CAUTION}


class Identifier:
    """A closed-set model from `earmark train`. It always names somebody. Threads may share one."""

    def __init__(self, path: PathLike, *, workers: int | None = None) -> None:
        self._workers, self.model = chosen_workers(workers), read_closed_set(path := user_path(path))
        with undamaged(path if path.name == MANIFEST else path / MANIFEST):
            self._classifier = Classifier(self.model.graph, self.model.windows, self._workers)
            if self._classifier.shapes != (self.model.windows.shape, (len(self.speakers),)):
                raise ValueError("its windows or its speakers do not match the network")

    def __repr__(self) -> str:
        return f"<earmark.Identifier {self.model.name}>"

    @property
    def speakers(self) -> Sequence[str]:
        return self.model.speakers

    def identify(
        self,
        audio: Audio,
        *,
        runners_up: int = RUNNERS_UP,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
    ) -> Ranking:
        """Rank the speakers for a path, a file object or `(samples, rate)`."""
        (result,) = self.identify_clips([clip_of(audio, channel, start, end)], runners_up=runners_up, vad=vad)
        return usable(result)

    def identify_clips(
        self, clips: Sequence[Clip], *, runners_up: int = RUNNERS_UP, vad: bool = True, progress: Progress | None = None
    ) -> Iterator[Ranking | AudioError]:
        """Yield a result for each clip, or why there is none."""
        check_runners_up(runners_up)
        work = partial(rank, [self], runners_up=runners_up, vad=vad)
        with threads(self._workers) as spread:
            for done, result in enumerate(spread(work, clips, 4 * self._workers), 1):
                if progress:
                    progress(done, len(clips))
                yield result if isinstance(result, AudioError) else result[0]

    def _ranking(self, logits: np.ndarray, seconds: float, runners_up: int) -> Ranking:
        probabilities = np.exp(self.model.certainty.log_probabilities(logits, seconds))
        order = np.argsort(-logits, kind="stable")[: 1 + runners_up]
        best, *others = (Guess(self.speakers[number], float(probabilities[number])) for number in order)
        return Ranking(best.name, best.probability, seconds, tuple(others))


def rank(identifiers: Sequence[Identifier], clip: Clip, *, runners_up: int, vad: bool) -> list[Ranking] | AudioError:
    """Each identifier's answer. They share the decoding, and the scattering where their settings agree."""
    fronts = {each.model.windows.scattering: each.model.windows for each in identifiers}
    totals, count = [np.zeros(len(each.speakers)) for each in identifiers], 0
    try:
        for piece in spoken(clip, vad=vad):
            rows = {scattering: windows.rows(piece) for scattering, windows in fronts.items()}
            for total, each in zip(totals, identifiers, strict=True):
                total += len(piece) * each._classifier.logits(rows[each.model.windows.scattering])
            count += len(piece)
    except AudioError as error:
        return error.with_traceback(None)  # Its frames hold the samples.
    return [
        each._ranking(sums / count, count / RATE, runners_up) for each, sums in zip(identifiers, totals, strict=True)
    ]
