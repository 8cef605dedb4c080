"""How to mix channels so that a dead one adds no noise and one in opposite phase cancels nothing."""

import numpy as np

SURVEY_RATE = 4000
STEP_SECONDS = 0.05
PEAK_STEPS = 5  # A peak must last this many steps in all, so that a click does not count.
STEADY_DB = 6  # Hiss and hum swing less than this between their quiet and their loud steps.
MARGIN_DB = 4  # A steady channel is dropped only if another swings this much more.
SILENT_DB = 40  # This far under the loudest channel, there is only crosstalk.
OPPOSED = -0.2  # The correlation below which a channel is turned over
RELATED = 0.5  # The correlation, of either sign, above which two channels hold the same sound


class Survey:
    """Levels and correlations of the channels, gathered block by block."""

    def __init__(self, rate: int, channels: int) -> None:
        self._stride = max(1, rate // SURVEY_RATE)
        self._step = round(STEP_SECONDS * rate / self._stride)
        self._products = np.zeros((channels, channels))
        self._powers: list[np.ndarray] = []

    def add(self, block: np.ndarray) -> None:
        """Take in `block` (frames, channels)."""
        rows = np.array(block.T, order="C")
        rows -= rows.mean(axis=1, keepdims=True)
        self._products += np.vecdot(rows[:, None], rows[None])
        # Sums leave out hiss and differences leave out rumble. What remains is the band where speech is strongest.
        sums = _runs(rows, self._stride) @ np.ones(self._stride, np.float32)
        steps = _runs(np.diff(sums), self._step)
        self._powers.append(np.vecdot(steps, steps))

    def weights(self) -> np.ndarray:
        """The weight of each channel: the mean of the live ones, brought into phase."""
        live = self._live()
        signs = np.where(self._correlations(live) < OPPOSED, -1, 1) * live
        return (signs * signs[np.argmax(live)] / live.sum()).astype(np.float32)

    def holds_separate_sounds(self) -> bool:
        live = self._live()
        return live.sum() > 1 and bool((np.abs(self._correlations(live)[live]) < RELATED).any())

    def _correlations(self, live: np.ndarray) -> np.ndarray:
        """Of each channel with the loudest live one."""
        energy = np.diag(self._products)
        loudest = np.argmax(energy * live)
        return self._products[loudest] / np.maximum(np.sqrt(energy[loudest] * energy), 1e-300)

    def _live(self) -> np.ndarray:
        peaks, floors = np.array([_peak_and_floor(powers) for powers in np.hstack(self._powers)]).T
        swings = peaks - floors
        live = swings >= min(STEADY_DB, swings.max() - MARGIN_DB)
        return live & (peaks > peaks[live].max() - SILENT_DB)


def _runs(rows: np.ndarray, size: int) -> np.ndarray:
    """Cut each row into whole runs of `size`."""
    return rows[:, : rows.shape[1] // size * size].reshape(len(rows), -1, size)


def _peak_and_floor(powers: np.ndarray) -> tuple[float, float]:
    """The loud and the quiet level of one channel in dB, digital silence aside."""
    levels = 10 * np.log10(np.sort(powers[powers > 0]))
    if not len(levels):
        return -1000, -1000
    return levels[-min(PEAK_STEPS, len(levels) // 4 + 1)], levels[len(levels) // 10]
