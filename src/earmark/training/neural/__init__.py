"""Train a neural system, from labelled clips to a calibrated model folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import normalize

from earmark.errors import FitError, ModelError, warn
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.inputs import Clip
from earmark.frontend.features import finish
from earmark.metrics.detection import eer
from earmark.model.names import open_model
from earmark.networks.base import Network
from earmark.networks.catalogue import NETWORKS
from earmark.tasks.fingerprints import fingerprint
from earmark.tasks.pairs import trials
from earmark.training.augment import augmenter_for
from earmark.training.export import export
from earmark.training.held_out import split
from earmark.training.job import Job, Outcome
from earmark.training.neural.batches import Batches, Crops
from earmark.training.neural.corpus import Corpus, Versions, prepare
from earmark.training.neural.loop import dimension_of, fit
from earmark.training.neural.settings import DataSettings, NeuralSettings
from earmark.training.optimisers import count_parameters
from earmark.training.processes import take_place
from earmark.training.scoring import ScoringSettings, write_system

VALIDATION_FRAMES = 600
HELD_OUT = DataSettings(least_seconds=0.5, speeds=(1.0,), copies=1)


def train_neural(job: Job, settings: NeuralSettings) -> Outcome | None:
    """Write the model. Under torchrun the first process does, and the others return None."""
    clips, held = split(job.clips, job.validation)
    start = None if job.start is None else trainable_extractor(job.start)
    network = starting_network(settings, start)
    settings.scoring.check(dimension_of(network, settings))
    with take_place(job.device, job.workers) as place:
        with place.leader_first():
            validation = prepare(Versions(held, settings.features, HELD_OUT, None), job)
            source, clips = labelled_crops(job, clips, settings)
            target = target_crops(job, settings, source) if job.target else None
        corpora = [source.corpus, validation, *([target.corpus] if target else [])]
        stores = [corpus.file.parent.name for corpus in corpora]
        run = (
            replace(settings, scoring=ScoringSettings(), must_improve=False),
            stores,
            place.processes,
            start and start.id,
        )
        checkpoint = job.work / f"run-{fingerprint(run, [(clip.speaker, clip.session) for clip in clips + held])}.npz"
        validate = partial(held_out_eer, validation, held)
        batches = Batches(source, target, place.rank)
        history = fit(network, batches, validate, checkpoint, place, job.progress, pretrained=start is not None)
    if place.rank:
        return None
    if history.eer[-1] > history.eer[0]:
        worse = f"Training raised the held-out EER from {history.eer[0]:.1f}% to {history.eer[-1]:.1f}%"
        if settings.must_improve:
            raise FitError(f"{job.output}: not written. {worse}. Add speakers, or set must_improve = false.")
        warn(f"{worse}. Add speakers.")
    held = [held[number] for number in np.unique(validation.entries["clip"])]
    facts: dict[str, float | str] = {
        "network": settings.network,
        "parameters": count_parameters(network),
        "speakers": len({clip.speaker for clip in clips}),
        "clips": len(clips),
        "speech_hours": round(source.corpus.seconds / 3600, 3),
        "held_out_speakers": len({clip.speaker for clip in held}),
        "steps": len(history.loss),
        "first_eer": round(float(history.eer[0]), 2),
        "last_eer": round(float(history.eer[-1]), 2),
    }
    spec = export(network, settings.features, about={"name": settings.network, "width": settings.width})
    about = f"A {settings.network} network, {f'fine-tuned from {job.start}' if job.start else 'trained'}"
    eers, failures = write_system(job, spec, clips, held, settings.augment, settings.scoring, about)
    curves = {"Training loss": history.loss, "Held-out EER (%)": history.eer}
    return Outcome(facts, eers, curves, [failure for corpus in corpora for failure in corpus.failures] + failures)


def trainable_extractor(model: str) -> ExtractorSpec:
    systems = open_model(model).systems
    spec = systems[0].extractor
    if len(systems) > 1 or spec is None or spec.network.get("name") not in NETWORKS:
        raise ModelError(f"{model}: cannot be fine-tuned. Give campplus, builtin or a network that Earmark trained.")
    if not spec.parts().weights:
        raise ModelError(f"{model}: is here only as an ONNX copy. Fine-tune from the publisher's checkpoint file.")
    return spec


def starting_network(settings: NeuralSettings, start: ExtractorSpec | None) -> Network:
    torch.manual_seed(settings.seed)
    network = NETWORKS[settings.network](settings.features.size, settings.width)
    if start is not None:
        if (start.network, start.features) != ({"name": settings.network, "width": settings.width}, settings.features):
            raise ModelError("Fine-tuning keeps a model's network, width and features. Take them out of the settings.")
        weights = {name: torch.tensor(array) for name, array in start.parts().weights.items()}
        network.load_state_dict(weights | {k: v for k, v in network.state_dict().items() if not v.is_floating_point()})
    return network


def labelled_crops(job: Job, clips: Sequence[Clip], settings: NeuralSettings) -> tuple[Crops, list[Clip]]:
    """Return the crops of the clips that pass the filters, and those clips."""
    augmenter = augmenter_for(settings.augment, settings.features.rate, clips)
    corpus = prepare(Versions(clips, settings.features, settings.data, augmenter), job)
    speakers = np.unique([str(clip.speaker) for clip in clips], return_inverse=True)[1]
    usable = np.unique(corpus.entries["clip"])
    usable = usable[np.bincount(speakers[usable], minlength=1)[speakers[usable]] >= settings.data.least_clips]
    if (count := len(np.unique(speakers[usable]))) < 2:
        advice = corpus.failures[0] if corpus.failures else "Lower least_clips or least_seconds."
        raise FitError(
            f"Training needs two speakers with {settings.data.least_clips} clip(s) of {settings.data.least_seconds:g} "
            f"s of speech, but {count} have that. {advice}"
        )
    corpus = corpus.only(np.isin(corpus.entries["clip"], usable))
    return Crops(corpus, speakers, settings, augmenter), [clips[number] for number in usable]


def target_crops(job: Job, settings: NeuralSettings, source: Crops) -> Crops:
    """Augmented like the source, or the critic would learn to spot the augmentation."""
    corpus = prepare(Versions(job.target, settings.features, settings.data, source.augmenter), job)
    if not len(corpus.entries):
        raise FitError(f"{job.target[0].id}: neither it nor any other --target clip has enough speech. Check them.")
    return Crops(corpus, np.zeros(len(job.target), int), settings, source.augmenter)


@torch.no_grad()
def held_out_eer(corpus: Corpus, clips: Sequence[Clip], network: Network) -> float:
    """By cosine, after removing the mean, on the first seconds of each clip."""
    numbers, firsts = np.unique(corpus.entries["clip"], return_index=True)
    first, second, same = trials([clips[number] for number in numbers])
    if same.all() or not same.any():
        raise FitError(f"Too few held-out clips have speech to validate on. {''.join(corpus.failures[:1])}".strip())
    device, was_training = next(network.parameters()).device, network.training
    network.eval()
    rows = []
    for entry in corpus.entries[firsts]:
        values = finish(corpus.rows(entry, 0, min(entry["rows"], VALIDATION_FRAMES)), corpus.features)
        rows.append(network(torch.from_numpy(values).T[None].to(device)).cpu())
    network.train(was_training)
    vectors = torch.cat(rows)
    if not vectors.isfinite().all():
        raise FitError("Training diverged: the embeddings are no longer numbers. Lower the setting rate.")
    vectors = normalize(vectors - vectors.mean(dim=0))
    return eer((vectors @ vectors.T).numpy()[first, second], same)
