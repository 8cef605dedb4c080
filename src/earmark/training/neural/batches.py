"""Random crops of a corpus. A batch depends only on its seed and step, so a resumed run sees the same ones."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from earmark.errors import EarmarkError
from earmark.frontend.features import analyse, finish
from earmark.tasks.speech import FRAME_RATE
from earmark.training.augment import Augmenter, change_speed
from earmark.training.neural.corpus import Corpus
from earmark.training.neural.settings import NeuralSettings
from earmark.training.processes import Place


class Crops:
    """Draws crops with their classes. `speakers` gives the number of each clip's speaker, from 0."""

    def __init__(self, corpus: Corpus, speakers: np.ndarray, settings: NeuralSettings, augmenter: Augmenter | None):
        self.corpus, self.settings, self.augmenter = corpus, settings, augmenter
        owners, seconds = speakers[corpus.entries["clip"]], corpus.entries["seconds"].astype(np.float64)
        self.labels = np.unique(owners * len(corpus.data.speeds) + corpus.entries["speed"], return_inverse=True)[1]
        self.classes = int(self.labels.max()) + 1
        self.by_class = np.argsort(self.labels, kind="stable")
        self.places = np.argsort(self.by_class)
        self.bounds = np.searchsorted(self.labels[self.by_class], np.arange(self.classes + 1))
        self.cumulative = np.cumsum(seconds / np.bincount(owners, seconds)[owners] ** settings.balance)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return features (count, F, T) and classes (count,). The second half repeats the classes of the first."""
        picks = np.searchsorted(self.cumulative, rng.random(-(-count // 2)) * self.cumulative[-1])
        first = self.bounds[self.labels[picks]]
        sizes = self.bounds[self.labels[picks] + 1] - first
        # Another entry of the class, if it has one, so that the two share no noise or room.
        partners = self.by_class[first + (self.places[picks] - first + rng.integers(1, np.maximum(sizes, 2))) % sizes]
        picks = np.concatenate([picks, partners])[:count]
        return self.crops(picks, rng), torch.from_numpy(self.labels[picks])

    def crops(self, picks: np.ndarray, rng: np.random.Generator) -> Tensor:
        """One crop of each of these entries."""
        return torch.from_numpy(np.stack([self._crop(self.corpus.entries[pick], rng) for pick in picks])).mT

    def _crop(self, entry: np.void, rng: np.random.Generator) -> np.ndarray:
        features, frames = self.corpus.features, self.settings.crop_frames
        if self.corpus.data.copies:
            values = self._stretch(entry, frames, rng)
        else:
            speed = self.corpus.data.speeds[entry["speed"]]
            size = math.ceil((frames + 3) * speed * features.rate / FRAME_RATE)  # The last frame's window needs 3 more.
            samples = change_speed(self._stretch(entry, size, rng).ravel(), speed)
            values = analyse(self.augmenter(samples, rng) if self.augmenter else samples, features).values[:frames]
        if self.settings.colour and features.kind == "fbank":
            values += random_curve(values.shape[1], self.settings.colour, rng)
        values = finish(values, features)
        for view in (values, values.T):
            width = rng.integers(int(self.settings.mask * len(view)) + 1)
            start = rng.integers(len(view) - width + 1)
            view[start : start + width] = 0
        return values

    def _stretch(self, entry: np.void, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` rows from a random place. A shorter entry repeats."""
        if entry["rows"] >= count:
            return self.corpus.rows(entry, int(rng.integers(entry["rows"] - count + 1)), count)
        return self.corpus.rows(entry).take(np.arange(count) + rng.integers(entry["rows"]), axis=0, mode="wrap")


def random_curve(bands: int, decibels: float, rng: np.random.Generator) -> np.ndarray:
    """A microphone's response as log power, (bands,), with a root mean square of about `decibels`."""
    waves = np.arange(1, 9)
    sizes = rng.normal(size=len(waves)) * np.sqrt(2 / waves / (1 / waves).sum())
    return decibels * np.log(10) / 10 * np.cos(np.pi * np.outer(np.linspace(0, 1, bands), waves)) @ sizes


class Batches(Dataset):
    """The features and classes of each step. Unlabelled crops of the target domain follow the labelled ones."""

    def __init__(self, source: Crops, target: Crops | None, rank: int = 0) -> None:
        self.source, self.target, self.rank = source, target, rank

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor] | EarmarkError:
        settings = self.source.settings
        rng = np.random.default_rng([settings.seed, self.rank, step])
        try:
            features, labels = self.source.draw(settings.batch, rng)
            if self.target is not None:
                features = torch.cat([features, self.target.draw(settings.batch // 2, rng)[0]])
        except EarmarkError as error:  # Raised in a worker, its message would become a traceback.
            return error
        return features, labels

    def load(self, steps: range, place: Place) -> Iterator[list[Tensor]]:
        """Those of these steps, on the device."""
        pin = place.device.type == "cuda"
        for batch in DataLoader(self, None, sampler=steps, num_workers=place.workers, pin_memory=pin):
            if isinstance(batch, EarmarkError):
                raise batch
            yield [each.to(place.device, non_blocking=True) for each in batch]
