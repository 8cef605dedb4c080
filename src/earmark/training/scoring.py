"""Give a trained extractor its back end and calibration, from clean and degraded copies of the clips."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from earmark.backend.arrays import group_means, spans
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.cohort import FEWEST_PEOPLE, Cohort
from earmark.backend.quality import SPEECH_SECONDS
from earmark.backend.training import BackendSettings, train_backend
from earmark.backend.transforms import Centre, LengthNorm
from earmark.errors import AudioError, FitError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.inputs import Clip
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.metrics.detection import eer
from earmark.model.folder import ModelData, System, write_model
from earmark.tasks.embed import Embedder
from earmark.tasks.pairs import trials
from earmark.tasks.score import pair_measures
from earmark.tasks.shards import in_threads
from earmark.training.augment import Augmenter, AugmentSettings, augmenter_for, excerpt
from earmark.training.denoiser import train_denoiser
from earmark.training.held_out import evenly
from earmark.training.job import Job
from earmark.training.settings import require
from earmark.training.sources import samples_of

RATE = 16000
LONGEST_SECONDS = 30
CONDITIONS = ("clean", "short", "far", "phone")
PAIRINGS = ((0, 0), (0, 1), (1, 1), (0, 2), (2, 2), (0, 3), (3, 3))  # Of conditions, on a trial's two sides.
MOST_TRIALS = 30_000  # Of each kind, in each pairing.
SPEAKERS_FOR_A_MEAN = 50  # The mean of fewer is itself a voice, and removing it does harm.
SPEAKERS_FOR_QUALITY = 20


@dataclass(frozen=True)
class ScoringSettings:
    """The back end that is fitted on the trained extractor's vectors."""

    clips: int = 20_000  # The most that it is fitted on, each in four conditions.
    denoiser: bool = False
    backend: BackendSettings = field(default_factory=lambda: BackendSettings("cosine"))
    snorm: int = 0  # How many of the closest cohort members set the scale. 0 turns normalisation off.

    def __post_init__(self) -> None:
        require(self.clips >= 10, "clips", self.clips, "10 or more")
        require(self.snorm == 0 or self.snorm >= 2, "snorm", self.snorm, "0, or 2 or more")

    def check(self, dimension: int) -> None:
        """Refuse, before any training, a back end that vectors of this size could not be given."""
        lda, rank = self.backend.lda, (self.backend.rank or 1) * (self.backend.scorer == "heavy-tailed")
        require((lda or 0) <= dimension, "scoring.backend.lda", lda, f"at most {dimension}, the size of a vector")
        require(rank < (lda or dimension), "scoring.backend.rank", rank, f"less than the {lda or dimension} dimensions")


@dataclass(frozen=True, eq=False)
class Copies:
    """The voiceprints of clips in every condition. A copy in which no speech was found is left out."""

    clips: Sequence[Clip]
    voiceprints: Voiceprints
    rows: np.ndarray  # (conditions, clips) Where each copy is in `voiceprints`, or -1.
    failures: list[str]  # One message for each clip that could not be read.

    @property
    def speakers(self) -> np.ndarray:
        """A number for the speaker of each voiceprint."""
        numbers = np.array([clip.speaker for clip in self.clips])[np.nonzero(self.rows.T >= 0)[0]]
        return np.unique(numbers, return_inverse=True)[1]


def embed_copies(
    clips: Sequence[Clip], embedder: Embedder, augment: AugmentSettings, voices: Sequence[Clip], job: Job
) -> Copies:
    """`augment` names the rooms, noises and codecs to use, and babble is made of `voices`."""
    plain = replace(augment, reverb=0, noise=0, music=0, babble=0, clip=0, telephone=0, narrowband=0, codec=0)
    far = augmenter_for(replace(plain, reverb=1, noise=0.5, music=0.1, babble=0.3), RATE, voices)
    phone = Augmenter(replace(plain, noise=0.2, telephone=0.8, narrowband=0.2), RATE)

    def heard(number: int) -> list[np.ndarray] | str:
        """In the order of `CONDITIONS`."""
        try:
            samples, rng = samples_of(clips[number], RATE)[: LONGEST_SECONDS * RATE], np.random.default_rng(number)
        except AudioError as error:
            return str(error)
        return [samples, excerpt(rng, samples, rng.uniform(1, 3)), far(samples, rng), phone(samples, rng)]

    rows, found, failures = np.full((len(CONDITIONS), len(clips)), -1), list[Voiceprint](), []
    for span in spans(len(clips), 64):
        numbers, copies = range(span.start, span.stop), dict[tuple[int, int], Clip]()
        for number, own in zip(numbers, in_threads(heard, numbers, job.threads), strict=True):
            if isinstance(own, str):
                failures.append(own)
            else:
                copies |= {(row, number): Clip(clips[number].id, (copy, RATE)) for row, copy in enumerate(own)}
        for place, result in zip(copies, embedder.embed([*copies.values()]), strict=True):
            if isinstance(result, Voiceprint):
                rows[place] = len(found)
                found.append(result)
        job.progress("Embedding clean and degraded copies", span.stop, len(clips))
    if not (rows[0] >= 0).any():
        advice = failures[0] if failures else "Check the recordings."
        raise FitError(f"{clips[0].id} and the {len(clips) - 1} clips with it hold no speech. {advice}")
    return Copies(clips, Voiceprints.stack(map(str, range(len(found))), found), rows, failures)


def fit_denoising(vectors: np.ndarray, speakers: np.ndarray, clean: np.ndarray) -> Backend:
    """The first steps of a back end that denoises. `speakers` are numbers from 0, and `clean` marks clean rows."""
    front = Backend((Centre(vectors.mean(axis=0, dtype=np.float64)), LengthNorm()))
    inputs = front.transform(vectors)
    # The faint weight on the other copies gives a target to a speaker who has no clean one.
    targets = group_means(inputs * np.where(clean, 1, 1e-6)[:, None], speakers)[speakers]
    return Backend((train_denoiser(inputs, targets),)).after(front)


def fit_backend(copies: Copies, settings: ScoringSettings) -> Backend:
    vectors, speakers = copies.voiceprints.vectors, copies.speakers
    front = Backend()
    if settings.denoiser:
        front = fit_denoising(vectors, speakers, np.isin(np.arange(len(vectors)), copies.rows[0]))
    if speakers.max() + 1 < SPEAKERS_FOR_A_MEAN and not settings.backend.needs_speakers:
        backend = front
    else:
        backend = train_backend(front.transform(vectors), speakers, settings.backend).after(front)
    if settings.snorm and speakers.max() + 1 >= 4 * FEWEST_PEOPLE:
        backend = replace(backend, cohort=Cohort.fit(vectors, speakers, top=settings.snorm))
    return backend


def calibrate(backend: Backend, held: Copies) -> tuple[Calibration, dict[str, float]]:
    """Fit on held-out speakers, so that thresholds hold in the worst pairing. Also returns their EERs by condition."""
    voiceprints, rng = held.voiceprints, np.random.default_rng(0)
    first, second, same = trials(held.clips)
    models, tests = backend.enrol(voiceprints.vectors), backend.test(voiceprints.vectors)
    columns, eers = [], {}
    for pairing, (one, other) in enumerate(PAIRINGS):
        enrol, test = held.rows[one, first], held.rows[other, second]
        kinds = [np.flatnonzero((enrol >= 0) & (test >= 0) & (same == kind)) for kind in (True, False)]
        if not all(map(len, kinds)):
            continue
        keep = np.concatenate([rng.permutation(kind)[:MOST_TRIALS] for kind in kinds])
        scores = backend.pairs(models, tests, enrol[keep], test[keep])
        eers[f"{CONDITIONS[one]} against {CONDITIONS[other]}"] = round(eer(scores, same[keep]), 2)
        columns.append((scores, same[keep], enrol[keep], test[keep], np.full(len(keep), pairing)))
    if not columns:
        raise FitError("No held-out speaker has two clips with speech, so there is nothing to calibrate on. Add some.")
    scores, labels, enrol, test, pairings = map(np.concatenate, zip(*columns, strict=True))
    terms = [SPEECH_SECONDS, *voiceprints.quality] if held.speakers.max() + 1 >= SPEAKERS_FOR_QUALITY else []
    sides = pair_measures(voiceprints, enrol, test)
    return Calibration.fit(scores, labels, *sides, terms=terms, conditions=pairings), eers


def write_system(
    job: Job,
    spec: ExtractorSpec,
    clips: Sequence[Clip],
    held: Sequence[Clip],
    augment: AugmentSettings,
    settings: ScoringSettings,
    about: str,
) -> tuple[dict[str, float], list[str]]:
    """Fit the back end on the training clips and the calibration on the others.

    `about` opens the sentence on the model's card, which ends with the number of speakers. Returns the held-out EERs,
    and a message for each clip that could not be read.
    """
    if not job.scored:
        write_model(job.output, ModelData(job.output.name, [System(spec, spec.id, Backend())]))
        return {}, []
    embedder = Embedder(spec, workers=job.threads)
    copies = partial(embed_copies, embedder=embedder, augment=augment, voices=clips, job=job)
    backend = fit_backend(learned := copies(evenly(clips, settings.clips)), settings)
    calibration, eers = calibrate(backend, tested := copies(held))
    card = {
        "about": f"{about} on {len({clip.speaker for clip in clips})} speakers.",
        "eer": {f"held out, {name}": value for name, value in eers.items()},
    }
    write_model(job.output, ModelData(job.output.name, [System(spec, spec.id, backend)], calibration, card))
    return eers, learned.failures + tested.failures
