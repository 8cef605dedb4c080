"""Run an i-vector extractor, in NumPy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from earmark.errors import ModelError
from earmark.extractors.gmm import DiagonalGmm, FullGmm, Ubm
from earmark.extractors.spec import ExtractorSpec, Parts, extractor_id
from earmark.extractors.tape import Tag
from earmark.extractors.variability import Statistics, Variability
from earmark.frontend.bottleneck import Bottleneck
from earmark.frontend.features import FeatureSettings

BATCH_CLIPS, BATCH_FRAMES = 32, 30_000  # The large tables are read once for a whole batch.
STAGES, LAYERS = ("first", "second"), 3


@dataclass(frozen=True, eq=False)
class IvectorParts:
    bottleneck: Bottleneck | None
    ubm: Ubm
    loadings: np.ndarray  # (C, D, R)

    def spec(self, features: FeatureSettings) -> ExtractorSpec:
        """People keep these arrays, so their names never change."""
        arrays = {"loadings": self.loadings, "selected": np.array([self.ubm.selected])}
        for name, gmm in [("diagonal", self.ubm.diagonal), ("full", self.ubm.full)]:
            arrays |= {f"{name}.{field.name}": getattr(gmm, field.name) for field in fields(gmm)} if gmm else {}
        for stage in STAGES if self.bottleneck else ():
            arrays |= {f"{stage}.{number}": layer for number, layer in enumerate(getattr(self.bottleneck, stage))}
        weights = {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
        return ExtractorSpec(extractor_id(weights, features), features, lambda: Parts(b"", weights), kind="ivector")

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray]) -> "IvectorParts":
        def arrays(name: str, kind: type) -> list[np.ndarray]:
            return [weights[f"{name}.{field.name}"] for field in fields(kind)]

        full = FullGmm(*arrays("full", FullGmm)) if "full.means" in weights else None
        ubm = Ubm(DiagonalGmm(*arrays("diagonal", DiagonalGmm)), full, int(weights["selected"][0]))
        networks = ([weights[f"{stage}.{number}"] for number in range(LAYERS)] for stage in STAGES)
        return cls(Bottleneck(*networks) if "first.0" in weights else None, ubm, weights["loadings"])


class IvectorExtractor:
    """Turns features into vectors, as `neural.Extractor` does. Any number of threads may call it."""

    def __init__(self, spec: ExtractorSpec) -> None:
        parts = IvectorParts.of(spec.parts().weights)
        self._bottleneck, self._ubm = parts.bottleneck, parts.ubm
        self._model = Variability.of(parts.loadings, parts.ubm.gaussians)

    def batches(
        self, clips: Iterable[tuple[Tag, np.ndarray]], streams: int | None = None
    ) -> Iterator[list[tuple[Tag, np.ndarray]]]:
        """Batches have no fixed size to fill, so `streams` changes nothing."""
        batch, frames = [], 0
        for clip in clips:
            batch.append(clip)
            frames += len(clip[1])
            if len(batch) == BATCH_CLIPS or frames >= BATCH_FRAMES:
                yield batch
                batch, frames = [], 0
        if batch:
            yield batch

    def embed(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Map N clips of (T, F) features to (N, R)."""
        frames = np.concatenate([self._bottleneck.joined(clip) for clip in clips] if self._bottleneck else clips)
        lengths = np.array([len(clip) for clip in clips])
        return self._model.extract(Statistics.of(frames, self._ubm.align(frames), lengths, self._ubm.gaussians.means))

    def embed_windows(self, clips: Sequence[np.ndarray], windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        raise ModelError(
            "An i-vector model cannot split a recording into speakers, which takes a vector for each second of speech. "
            "Use a network such as campplus, or fuse the two models with the network first."
        )
