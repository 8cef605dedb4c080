"""Time the built-in model's network beside CAM++, each on its fastest path and one core.

    python benchmarks/builtin.py CAMPPLUS

The exit status is 1 if the built-in network is under three times as fast.
"""

import sys
import time

import numpy as np

from earmark.extractors.neural import Extractor
from earmark.model.names import open_model

CLIPS, FRAMES = 40, 630


def times_real_time(model):
    spec = open_model(model).systems[0].extractor
    extractor, rng = Extractor(spec), np.random.default_rng(0)
    clips = [(clip, rng.standard_normal((FRAMES, spec.features.size), np.float32)) for clip in range(CLIPS)]
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        for batch in extractor.batches(clips):
            extractor.embed([features for _, features in batch])
        seconds.append(time.perf_counter() - started)
    return CLIPS * FRAMES / 100 / min(seconds)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    builtin, campplus = times_real_time("builtin"), times_real_time(sys.argv[1])
    print(f"builtin {builtin:.0f}x real time, CAM++ {campplus:.0f}x: {builtin / campplus:.1f} times as fast")
    sys.exit(builtin < 3 * campplus)
