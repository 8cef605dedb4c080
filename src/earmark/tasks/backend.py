"""Make models whose back end is trained on, or adapted to, stored embeddings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.backend.adaptation import adapt_backend, default_strength
from earmark.backend.chain import Backend
from earmark.backend.cohort import FEWEST_PEOPLE, TOP, Cohort
from earmark.backend.training import BackendSettings, train_backend
from earmark.errors import FitError, warn
from earmark.formats.embeddings import read_embeddings
from earmark.formats.labels import labels_in_path, read_speakers
from earmark.formats.paths import PathLike
from earmark.formats.voiceprint import Voiceprints, same_extractor
from earmark.model.folder import MANIFEST, ModelData, System
from earmark.model.names import NAMED, open_model
from earmark.tasks.score import check_match, only_system

Speakers = PathLike | Mapping[str, str] | None  # An utt2spk file or mapping. None takes the first folder of each id.
FEW_MEMBERS = 50


def read_all(paths: Sequence[PathLike]) -> Voiceprints:
    """Join embedding files for a fit. An id may come again, as it does in an augmented copy of a set."""
    return Voiceprints.concatenate([read_embeddings(path) for path in paths])


def find_model(voiceprints: Voiceprints) -> ModelData:
    """The named model that made `voiceprints`, or else plain cosine without an extractor."""
    if voiceprints.extractor:
        installed = [name for name, folder in NAMED.items() if (folder / MANIFEST).exists()]
        for name in filter(None, [os.environ.get("EARMARK_MODEL"), *installed]):
            model = open_model(name)
            if [system.extractor_id for system in model.systems] == [voiceprints.extractor]:
                return model
        warn(f"No named model has the extractor {voiceprints.extractor}. To score recordings too, pass its --model.")
    return ModelData("cosine", [System(None, voiceprints.extractor, Backend())])


def with_backend(model: ModelData, backend: Backend, about: str) -> ModelData:
    """`model` with another back end. Its calibration and error rates were the old one's, so they are left out."""
    card = {"about": about} | {key: model.card[key] for key in ["licence"] if key in model.card}
    return ModelData(model.name, [replace(only_system(model), backend=backend)], None, card)


def train_model(
    voiceprints: Voiceprints,
    speakers: Speakers = None,
    settings: BackendSettings | None = None,
    *,
    in_domain: Voiceprints | None = None,
    model: ModelData | None = None,
) -> ModelData:
    """Train a new back end. It keeps the extractor of `model`, which by default is found from the voiceprints."""
    settings = settings or BackendSettings()
    model = model or find_model(voiceprints)
    model = _checked(with_backend(model, Backend(), ""), voiceprints)
    labels = None
    if settings.needs_speakers or speakers is not None:
        voiceprints, labels = label(voiceprints, speakers)
    about = f"A back end trained on {_size(voiceprints, labels)}."
    if in_domain is not None:
        same_extractor(model.systems[0].extractor_id, in_domain.extractor)
        strength = _strength(settings.strength, in_domain, None)
        settings = replace(settings, strength=strength)
        about += f" Aligned by {settings.alignment} at strength {strength:.2f} to {_size(in_domain, None)}."
    domain = None if in_domain is None else in_domain.vectors
    return with_backend(model, train_backend(voiceprints.vectors, labels, settings, in_domain=domain), about)


def adapt_model(
    model: ModelData,
    voiceprints: Voiceprints,
    methods: Sequence[str] = ("centre",),
    speakers: Speakers = None,
    *,
    strength: float | None = None,
    within: float | None = None,
    between: float | None = None,
) -> ModelData:
    """Adapt the back end by each of `methods` in turn. See `adapt_backend`."""
    model, labels = _checked(model, voiceprints), None
    if "supervised" in methods or speakers is not None:
        voiceprints, labels = label(voiceprints, speakers)
    backend, strength = model.systems[0].backend, _strength(strength, voiceprints, labels)
    for method in methods:
        backend = adapt_backend(
            backend, voiceprints.vectors, method, speakers=labels, strength=strength, within=within, between=between
        )
    about = f"Adapted by {' and '.join(methods)} at strength {strength:.2f} to {_size(voiceprints, labels)}."
    return with_backend(model, backend, f"{model.card.get('about', '')} {about}".strip())


def add_cohort(
    model: ModelData,
    voiceprints: Voiceprints,
    speakers: Speakers = None,
    *,
    people: int = FEWEST_PEOPLE,
    top: int | None = TOP,
) -> ModelData:
    """Give the back end a cohort whose members are each the mean of `people` speakers."""
    if people < FEWEST_PEOPLE:
        raise FitError(
            f"A model's cohort holds means of {FEWEST_PEOPLE} or more people, not of {people}. "
            "Give single voiceprints to `earmark score --cohort` instead."
        )
    model = _checked(model, voiceprints)
    voiceprints, labels = label(voiceprints, speakers)
    cohort = Cohort.fit(voiceprints.vectors, labels, people=people, top=top)
    if len(cohort.vectors) < FEW_MEMBERS:
        warn(f"A cohort of {len(cohort.vectors)} may do harm. Use {FEW_MEMBERS * people} speakers or more.")
    about = f"Normalised against {len(cohort.vectors):,} means made from {_size(voiceprints, labels)}."
    backend = replace(model.systems[0].backend, cohort=cohort)
    return with_backend(model, backend, f"{model.card.get('about', '')} {about}".strip())


def label(voiceprints: Voiceprints, speakers: Speakers) -> tuple[Voiceprints, list[str]]:
    """The voiceprints that have a speaker, and those speakers."""
    if speakers is None:
        if deep := next((name for name in voiceprints.ids if name.count("/") > 2), None):
            raise FitError(
                f"The id {deep} has more folders than <speaker>/<session>/clip, so its speaker is unclear. "
                "Give --utt2spk, a file of lines 'clip speaker'."
            )
        found = [labels_in_path(name)[0] for name in voiceprints.ids]
        source, fix = "The layout <speaker>/clip", "Give --utt2spk, a file of lines 'clip speaker'."
    else:
        known = speakers if isinstance(speakers, Mapping) else read_speakers(speakers)
        found = [known.get(name) for name in voiceprints.ids]
        source = "The mapping" if isinstance(speakers, Mapping) else f"{Path(speakers)}:"
        fix = "List each clip by its id in the embeddings, and then its speaker."
    labels = [speaker for speaker in found if speaker is not None]
    if len(labels) < len(found):
        first = voiceprints.ids[found.index(None)]
        if not labels:
            raise FitError(f"{source} gives no speaker for any embedding, such as {first}. {fix}")
        warn(f"{source} gives no speaker for {len(found) - len(labels):,} embeddings, such as {first} (left out).")
        voiceprints = voiceprints.take([row for row, speaker in enumerate(found) if speaker is not None])
    return voiceprints, labels


def _checked(model: ModelData, voiceprints: Voiceprints) -> ModelData:
    """Refuse voiceprints of another extractor. A model that did not know its extractor learns it from them."""
    system = only_system(model)
    check_match(model, system, voiceprints)
    return replace(model, systems=[replace(system, extractor_id=system.extractor_id or voiceprints.extractor)])


def _strength(given: float | None, voiceprints: Voiceprints, labels: Sequence[str] | None) -> float:
    if given is not None:
        return given
    folders = [labels_in_path(name)[0] or name for name in voiceprints.ids]
    if labels is None and 2 < len(set(folders)) < len(folders):
        labels = folders  # They look like speakers, and many clips of a few people are not many samples.
    strength = default_strength(voiceprints.vectors, labels)
    if strength < 0.995:
        warn(
            f"{_size(voiceprints, labels)} are few for {voiceprints.vectors.shape[1]} dimensions, so the strength is "
            f"{strength:.2f}. --strength 1 gives the published method."
        )
    return strength


def _size(voiceprints: Voiceprints, labels: Sequence[str] | None) -> str:
    return f"{len(voiceprints):,} vectors" + ("" if labels is None else f" of {len(set(labels)):,} speakers")
