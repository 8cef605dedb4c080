"""What the bottleneck networks learn to predict: the user's frame alignments, or else clusters of the cepstra."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePath

import numpy as np

from earmark.errors import FitError, warn
from earmark.extractors.gmm import DiagonalGmm
from earmark.formats.alignments import read_alignments
from earmark.formats.clip import Clip
from earmark.formats.text import excerpt
from earmark.frontend.features import BOTTLENECK_INPUTS
from earmark.training.ivector.blocks import Block, sample_frames
from earmark.training.ivector.steps import Stage
from earmark.training.ivector.ubm import FRAMES_PER_COMPONENT, train_diagonal

SLACK = 3  # Programs differ by this many frames in how they treat a clip's ends.
CLUSTER_ITERATIONS = 4

Labelled = tuple[np.ndarray, np.ndarray]  # A piece's (T, 26) input for the networks, and its (T,) labels.


def clustered(blocks: Sequence[Block], clusters: int, most: int, stage: Stage, seed: int) -> Iterator[Labelled]:
    """About `most` frames, each labelled with its likeliest component of a diagonal mixture."""
    rng = np.random.default_rng(seed)
    sample = sample_frames(blocks, clusters * FRAMES_PER_COMPONENT, rng)[:, :-BOTTLENECK_INPUTS]
    gmm, _ = train_diagonal(sample, clusters, CLUSTER_ITERATIONS, stage)
    share = most / sum(block["lengths"].sum() for block in blocks)
    jobs = [(block, np.flatnonzero(_taken(block["lengths"], share, rng))) for block in blocks]
    for pieces in stage.tracked("Labelling frames", partial(_nearest, gmm), jobs):
        yield from pieces


def _nearest(gmm: DiagonalGmm, job: tuple[Block, np.ndarray]) -> list[Labelled]:
    pieces = job[0].pieces("frames")
    halves = (np.split(pieces[number], [-BOTTLENECK_INPUTS], axis=1) for number in job[1])
    return [(inputs.copy(), gmm.select(cepstra, 1)[0][:, 0]) for cepstra, inputs in halves]


def _taken(lengths: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of that share of the pieces, and of at least one."""
    return rng.permutation(len(lengths)) < share * len(lengths)


def match_alignments(path: str, clips: Sequence[Clip]) -> dict[int, np.ndarray]:
    """Labels by the number of their clip. A key is a clip's id, or that without its suffix."""
    numbers = {clip.id.removesuffix(PurePath(clip.id).suffix): number for number, clip in enumerate(clips)}
    numbers |= {clip.id: number for number, clip in enumerate(clips)}
    found = {numbers[key]: labels for key, labels in read_alignments(path) if key in numbers}
    if not found:
        raise FitError(
            f"{path}: has no alignment of any training clip. Key them by id, such as {excerpt(clips[0].id)}."
        )
    if len(found) < len(clips):
        warn(f"{path}: aligns {len(found):,} of {len(clips):,} clips. The bottleneck networks learn only from those.")
    return found


def aligned(
    blocks: Sequence[Block], alignments: dict[int, np.ndarray], clips: Sequence[Clip], most: int, seed: int
) -> Iterator[Labelled]:
    """About `most` frames of the clips that have alignments."""
    rng = np.random.default_rng(seed)
    wanted = [np.flatnonzero([number in alignments for number in block["clips"].tolist()]) for block in blocks]
    if not (frames := sum(block["lengths"][rows].sum() for block, rows in zip(blocks, wanted, strict=True))):
        raise FitError(f"{clips[min(alignments)].id}: neither it nor any other aligned clip has speech. Check them.")
    for block, rows in zip(blocks, wanted, strict=True):
        pieces, places, numbers, totals = (
            block.pieces("frames"),
            block.pieces("places"),
            block["clips"],
            block["totals"],
        )
        for row in rows[_taken(rows, most / frames, rng)]:
            labels = alignments[numbers[row]]
            if abs(len(labels) - totals[row]) > SLACK:
                raise FitError(
                    f"{clips[numbers[row]].id}: has {totals[row]} frames, but its alignment has {len(labels)}. "
                    "Align this very audio, with a label every 10 ms."
                )
            yield pieces[row][:, -BOTTLENECK_INPUTS:].copy(), labels.take(places[row], mode="clip")
