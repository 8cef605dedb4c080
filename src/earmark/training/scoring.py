"""Give a trained extractor its back end and calibration, from clean and degraded copies of the clips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from earmark.backend.arrays import group_means
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.cohort import FEWEST_PEOPLE, Cohort
from earmark.backend.quality import SPEECH_SECONDS
from earmark.backend.training import train_backend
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
from earmark.training.augment import Augmenter, AugmentSettings
from earmark.training.corpus import augmenter_for, samples_of
from earmark.training.denoiser import train_denoiser
from earmark.training.held_out import by_speaker
from earmark.training.job import Job, Progress
from earmark.training.settings import ScoringSettings

RATE = 16000
LONGEST_SECONDS = 30
CONDITIONS = ("clean", "short", "far", "phone")
PAIRINGS = ((0, 0), (0, 1), (1, 1), (0, 2), (2, 2), (0, 3), (3, 3))  # Of conditions, on a trial's two sides.
MOST_TRIALS = 30_000  # Of each kind, in each pairing.
SPEAKERS_FOR_A_MEAN = 50  # The mean of fewer is itself a voice, and removing it does harm.
SPEAKERS_FOR_QUALITY = 20

Embed = Callable[[Sequence[Clip]], list[Voiceprint | AudioError]]


@dataclass(frozen=True, eq=False)
class Copies:
    """The voiceprints of clips in every condition. A copy in which no speech was found is left out."""

    clips: Sequence[Clip]
    voiceprints: Voiceprints
    rows: np.ndarray  # (conditions, clips) Where each copy is in `voiceprints`, or -1.

    @property
    def speakers(self) -> np.ndarray:
        """A number for the speaker of each voiceprint."""
        numbers = np.array([clip.speaker for clip in self.clips])[np.nonzero(self.rows.T >= 0)[0]]
        return np.unique(numbers, return_inverse=True)[1]


def embed_copies(
    clips: Sequence[Clip], embed: Embed, augment: AugmentSettings, voices: Sequence[Clip], progress: Progress
) -> Copies:
    """`augment` names the rooms, noises and codecs to use, and babble is made of `voices`."""
    plain = replace(augment, reverb=0, noise=0, music=0, babble=0, clip=0, telephone=0, narrowband=0, codec=0)
    far = augmenter_for(replace(plain, reverb=1, noise=0.5, music=0.1, babble=0.3), RATE, voices)
    phone = Augmenter(replace(plain, noise=0.2, telephone=0.8, narrowband=0.2), RATE)
    rows = np.full((len(CONDITIONS), len(clips)), -1)
    found: list[Voiceprint] = []
    for first in range(0, len(clips), 64):
        places, copies = [], []
        for number, clip in enumerate(clips[first : first + 64], first):
            rng = np.random.default_rng(number)
            samples = samples_of(clip, RATE)[: LONGEST_SECONDS * RATE]
            size = min(int(rng.uniform(1, 3) * RATE), len(samples))
            short = samples[rng.integers(len(samples) - size + 1) :][:size]
            for condition, copy in enumerate((samples, short, far(samples, rng), phone(samples, rng))):
                places.append((condition, number))
                copies.append(Clip(clip.id, (copy, RATE)))
        for place, result in zip(places, embed(copies), strict=True):
            if isinstance(result, Voiceprint):
                rows[place] = len(found)
                found.append(result)
        progress("Embedding clean and degraded copies", min(first + 64, len(clips)), len(clips))
    if not (rows[0] >= 0).any():
        raise FitError(f"{clips[0].id} and the {len(clips) - 1} clips with it hold no speech. Check the recordings.")
    return Copies(clips, Voiceprints.stack(map(str, range(len(found))), found), rows)


def evenly(clips: Sequence[Clip], most: int) -> list[Clip]:
    """Up to `most` clips, taking from each speaker in turn."""
    return [clip for turn in zip_longest(*by_speaker(clips).values()) for clip in turn if clip][:most]


def fit_denoising(vectors: np.ndarray, speakers: np.ndarray, clean: np.ndarray) -> Backend:
    """The first steps of a back end that denoises. `speakers` are numbers from 0, and `clean` marks clean rows."""
    front = Backend((Centre(vectors.mean(axis=0, dtype=np.float64)), LengthNorm()))
    inputs = front.transform(vectors)
    # The faint weight on the other copies gives a target to a speaker who has no clean one.
    targets = group_means(inputs * np.where(clean, 1, 1e-6)[:, None], speakers)[speakers]
    return replace(front, transforms=(*front.transforms, train_denoiser(inputs, targets)))


def fit_backend(copies: Copies, settings: ScoringSettings) -> Backend:
    vectors, speakers = copies.voiceprints.vectors, copies.speakers
    front = Backend()
    if settings.denoiser:
        front = fit_denoising(vectors, speakers, np.isin(np.arange(len(vectors)), copies.rows[0]))
    if speakers.max() + 1 < SPEAKERS_FOR_A_MEAN and not settings.backend.needs_speakers:
        backend = front
    else:
        backend = train_backend(front.transform(vectors), speakers, settings.backend)
        backend = replace(backend, transforms=(*front.transforms, *backend.transforms))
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
) -> dict[str, float]:
    """Fit the back end on the training clips and the calibration on the others. Returns the held-out EERs.

    `about` opens the sentence on the model's card, which ends with the number of speakers.
    """
    if not job.scored:
        write_model(job.output, ModelData(job.output.name, [System(spec, spec.id, Backend())]))
        return {}
    copies = partial(embed_copies, embed=Embedder(spec).embed, augment=augment, progress=job.progress)
    backend = fit_backend(copies(evenly(clips, settings.clips), voices=clips), settings)
    calibration, eers = calibrate(backend, copies(held, voices=clips))
    card = {
        "about": f"{about} on {len({clip.speaker for clip in clips})} speakers.",
        "eer": {f"held out, {name}": value for name, value in eers.items()},
    }
    write_model(job.output, ModelData(job.output.name, [System(spec, spec.id, backend)], calibration, card))
    return eers
