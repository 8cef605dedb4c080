"""Embed many overlapping windows for the price of one pass through the network."""

from collections.abc import Sequence

import numpy as np

from earmark.extractors.neural import Extractor
from earmark.extractors.tape import lay_out

LEAST_FRAMES = 40  # Of a window that is run on its own.


class WindowExtractor(Extractor):
    """An output frame describes mostly its own moment, so pooling a window's frames gives that window's vector."""

    def embed_windows(self, clips: Sequence[np.ndarray], windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For one batch of (T, F) clips, each with (W, 2) first and end frames, return each clip's (W, D).

        The vectors serve to cluster, so a clip is not run again if it passes the range of 8 bits.
        """
        if (layout := self._parts.layout) is None:
            return [self._one_by_one(clip, spans) for clip, spans in zip(clips, windows, strict=True)]
        inputs = lay_out(clips, layout, fill=True)
        places = np.arange(inputs["clips"].shape[1])
        rows = []
        for row, spans in zip(inputs["clips"], windows, strict=False):
            firsts, ends = spans[:, :1] // layout.stride, -(-spans[:, 1:] // layout.stride)
            rows.append(((places >= row.argmax() + firsts) & (places < row.argmax() + ends)) / (ends - firsts))
        inputs["clips"] = np.concatenate(rows, dtype=np.float32)
        vectors = self._run(self._tier(min(clips, key=len)), inputs)[0]
        return np.split(vectors, np.cumsum([len(spans) for spans in windows[:-1]], dtype=int))

    def _one_by_one(self, clip: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Another maker's graph does its own pooling. Longer windows would be more alike than clustering expects."""
        firsts = np.minimum(windows[:, 0], max(len(clip) - LEAST_FRAMES, 0))
        return self.embed(
            [clip[a:b] for a, b in zip(firsts, np.maximum(windows[:, 1], firsts + LEAST_FRAMES), strict=True)]
        )
