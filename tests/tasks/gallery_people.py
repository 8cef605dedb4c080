"""Made-up people, and a model that is calibrated for them."""

from dataclasses import replace
from functools import cache

import numpy as np

from earmark import Model, Voiceprint, Voiceprints
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.model.folder import ModelData, System
from earmark.tasks.score import pool_measures

SIZE = 48


def voice(person, clip, extractor="one", noise=0.6):
    """Clip number `clip` of person number `person`."""
    rng = np.random.default_rng([person, clip + 1, len(extractor)])
    vector = np.random.default_rng([person, 0, len(extractor)]).normal(size=SIZE) + rng.normal(0, noise, SIZE)
    seconds, quality = rng.uniform(1, 9), {"snr": rng.uniform(0, 30)}
    return Voiceprint(vector.astype(np.float32), extractor, seconds, quality, rng.bytes(16).hex())


@cache
def calibration(systems=1):
    owners = np.repeat(np.arange(240), 1 + np.arange(240) % 4)
    enrolled = Voiceprints.stack(map(str, owners), [voice(10**6 + p, c, noise=1) for c, p in enumerate(owners)])
    tests = Voiceprints.stack(map(str, range(240)), [voice(10**6 + p, 999, noise=1) for p in range(240)])
    backend = Backend()
    scores = backend.matrix(backend.enrol(enrolled.vectors, owners), backend.test(tests.vectors)).ravel()
    rows, columns = np.indices((240, 240)).reshape(2, -1)
    enrol = {name: values[rows] for name, values in pool_measures(enrolled, owners).items()}
    test = {name: values[columns] for name, values in pool_measures(tests, np.arange(240)).items()}
    scores = np.tile(scores[:, None], systems)
    return Calibration.fit(scores, rows == columns, enrol, test, terms=list(enrol), average=True)


def model(*extractors, backend=None, calibrated=True):
    systems = [System(None, extractor, backend or Backend()) for extractor in extractors or ["one"]]
    data = ModelData("made-up", systems)
    return Model(replace(data, calibration=calibration(len(systems))) if calibrated else data)
