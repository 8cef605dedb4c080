"""What people want to know about a model."""

from typing import Any

from earmark.backend.store import NAMES
from earmark.model.download import CAMPPLUS_SOURCES, PUBLISHED_CAMPPLUS
from earmark.model.folder import ModelData, System


def about(model: ModelData) -> dict[str, Any]:
    downloads = any(each.extractor and each.extractor.parts is PUBLISHED_CAMPPLUS.parts for each in model.systems)
    return {
        **{"name": model.name, **model.card},
        "installed": not downloads or any(source.cached() for source in CAMPPLUS_SOURCES),
        "calibrated": model.calibration is not None,
        "systems": [_system(system) for system in model.systems],
    }


def _system(system: System) -> dict[str, str]:
    facts = {"extractor": system.extractor_id or "unknown"}
    if spec := system.extractor:
        kind = spec.features.kind + " and bottleneck inputs" * spec.features.bottleneck
        facts["features"] = f"{spec.features.size} {kind} at {spec.features.rate} Hz"
    backend = system.backend
    steps = [step for step in (*backend.transforms, backend.scorer, backend.cohort) if step is not None]
    return facts | {"backend": " > ".join(NAMES[type(step)] for step in steps)}
