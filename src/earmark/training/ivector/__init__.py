"""Train an i-vector system, from labelled clips to a calibrated model folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from earmark.errors import EarmarkError, FitError
from earmark.extractors.gmm import Ubm
from earmark.extractors.ivector import IvectorParts
from earmark.formats.clip import Clip
from earmark.frontend.bottleneck import Bottleneck
from earmark.tasks.fingerprints import clips_fingerprint, stamp
from earmark.tasks.speech import FRAME_RATE
from earmark.tasks.workers import spreading
from earmark.training.held_out import split
from earmark.training.ivector.blocks import Arrays, Block, extend, sample_frames, store_speech
from earmark.training.ivector.bottleneck import train_bottleneck
from earmark.training.ivector.frame_labels import aligned, clustered, match_alignments
from earmark.training.ivector.settings import IvectorSettings
from earmark.training.ivector.steps import Stage
from earmark.training.ivector.ubm import LEAST_FRAMES, train_diagonal, train_full
from earmark.training.ivector.variability import alignment, train_variability
from earmark.training.job import Job, Outcome
from earmark.training.processes import take_place
from earmark.training.scoring import write_system

Curves = dict[str, np.ndarray]


def train_ivector(job: Job, settings: IvectorSettings) -> Outcome | None:
    """Write the model. Under torchrun the first process does it all, and the others return None."""
    if job.target:
        raise EarmarkError("--target adapts a network, and i-vectors have none. Leave it out, and see `earmark adapt`.")
    with take_place(job.device) as place:
        if place.rank:
            return None
    clips, held = split(job.clips, job.validation)
    path = settings.bottleneck.alignments_file
    alignments = match_alignments(path, clips) if path and settings.features.bottleneck else None
    bottleneck, curves = None, Curves()
    with spreading(job.threads, job.cluster) as spread:
        stage = Stage(spread, job.threads, job.work / "ivector", job.progress)
        stage = stage.then("speech", clips_fingerprint(clips), settings.features, settings.least_seconds)
        blocks, failures = store_speech(clips, settings.features, settings.least_seconds, stage)
        frames = sum(int(block["lengths"].sum()) for block in blocks)
        _require_speech(frames, settings, failures)
        if settings.features.bottleneck:
            stage = stage.then("bottleneck", settings.bottleneck, path and stamp(Path(path)), settings.seed)
            bottleneck, curves["Bottleneck loss"] = _bottleneck(
                blocks, clips, alignments, settings, stage, place.device
            )
            del alignments  # Of a large corpus they take gigabytes.
            blocks = extend(blocks, partial(_joined, bottleneck), stage, "Making bottleneck features")
        parts = replace(train_extractor(blocks, settings, stage, curves), bottleneck=bottleneck)
    clips = [clips[number] for number in np.unique(np.concatenate([block["clips"] for block in blocks]))]
    facts: dict[str, float | str] = {
        "components": settings.components,
        "rank": settings.rank,
        "frame_labels": "none" if bottleneck is None else "alignments" if path else "clusters",
        "speakers": len({clip.speaker for clip in clips}),
        "clips": len(clips),
        "speech_hours": round(frames / FRAME_RATE / 3600, 3),
        "held_out_speakers": len({clip.speaker for clip in held}),
    }
    about = f"An i-vector extractor of {settings.components} components and {settings.rank} dimensions, trained"
    spec = parts.spec(settings.features)
    eers, more = write_system(job, spec, clips, held, settings.augment, settings.scoring, about)
    return Outcome(facts, eers, curves, failures + more)


def train_extractor(blocks: Sequence[Block], settings: IvectorSettings, stage: Stage, curves: Curves) -> IvectorParts:
    """Fit the UBM and the total variability to finished features, and add their likelihoods to `curves`."""
    frames = sample_frames(blocks, settings.ubm_frames, np.random.default_rng(settings.seed))
    stage = stage.then(
        "diagonal", settings.components, settings.ubm_frames, settings.diagonal_iterations, settings.seed
    )
    diagonal, curves["Diagonal UBM"] = train_diagonal(frames, settings.components, settings.diagonal_iterations, stage)
    ubm, stage = Ubm(diagonal, None, settings.selected), stage.then("full", settings.selected, settings.full_iterations)
    if settings.full_iterations:
        full, curves["Full UBM"] = train_full(frames, ubm, settings.full_iterations, stage)
        ubm = replace(ubm, full=full)
    del frames
    blocks = extend(blocks, partial(alignment, ubm), stage.then("aligned"), "Aligning frames")
    stage = stage.then("variability", settings.rank, settings.iterations)
    loadings, curves["Total variability"] = train_variability(
        blocks, ubm.gaussians, settings.rank, settings.iterations, stage, settings.seed
    )
    return IvectorParts(None, ubm, loadings)


def _require_speech(frames: int, settings: IvectorSettings, failures: Sequence[str]) -> None:
    if frames < (needed := LEAST_FRAMES * settings.components):
        advice = failures[0] if failures and not frames else "Add recordings, or choose a smaller --scale."
        raise FitError(
            f"A mixture of {settings.components} components needs {needed / FRAME_RATE:g} s of speech at the very "
            f"least, but the clips have {frames / FRAME_RATE:g} s. {advice}"
        )


def _bottleneck(
    blocks: Sequence[Block],
    clips: Sequence[Clip],
    alignments: dict[int, np.ndarray] | None,
    settings: IvectorSettings,
    stage: Stage,
    device: torch.device,
) -> tuple[Bottleneck, np.ndarray]:
    own, seed = settings.bottleneck, settings.seed
    if alignments:
        pieces = aligned(blocks, alignments, clips, own.frames, seed)
    else:
        pieces = clustered(blocks, own.clusters, own.frames, stage.then("clusters"), seed)
    return train_bottleneck(pieces, own, stage, device, seed)


def _joined(bottleneck: Bottleneck, block: Block) -> Arrays:
    pieces = [bottleneck.joined(piece.astype(np.float32)) for piece in block.pieces("frames")]
    return {"frames": np.concatenate(pieces, dtype=np.float16)}
