"""Back ends and calibrations as plain data: something for JSON, and named arrays for NPZ.

A part is stored as its kind and its fields. People keep these files, so a kind or a field is never renamed,
and a new field needs a default that means what older files meant.
"""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.channels import ChannelMap
from earmark.backend.cohort import FEWEST_PEOPLE, Cohort
from earmark.backend.cosine import Cosine
from earmark.backend.face_calibration import FaceCalibration
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from earmark.backend.quality import QualityTerms
from earmark.backend.thresholds import GradedThresholds, Thresholds
from earmark.backend.transforms import Affine, Centre, Denoiser, LengthNorm
from earmark.errors import ModelError

KINDS: dict[str, type] = {
    "backend": Backend,
    "centre": Centre,
    "affine": Affine,
    "length-norm": LengthNorm,
    "denoiser": Denoiser,
    "channel-map": ChannelMap,
    "cosine": Cosine,
    "plda": Plda,
    "heavy-tailed-plda": HeavyTailedPlda,
    "cohort": Cohort,
    "calibration": Calibration,
    "face-calibration": FaceCalibration,
    "quality-terms": QualityTerms,
    "thresholds": Thresholds,
    "graded-thresholds": GradedThresholds,
}
NAMES = {kind: name for name, kind in KINDS.items()}

Part = TypeVar("Part")


def to_data(part: object, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Describe `part`. The names of its arrays start with `name`, so that several parts can share one file."""
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, Cohort) and value.people < FEWEST_PEOPLE:
            raise ModelError(
                f"A saved cohort may hold only means of {FEWEST_PEOPLE} or more people, never one person's voiceprint. "
                "Make one with `earmark backend cohort`, or give this one when scoring."
            )
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, tuple | list):
            return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]
        if type(value) in NAMES:
            inside = {
                field.name: describe(getattr(value, field.name), f"{path}.{field.name}") for field in fields(value)
            }
            return {"kind": NAMES[type(value)], **inside}
        return value.item() if isinstance(value, np.generic) else value

    return describe(part, name), arrays


def from_data(kind: type[Part], data: object, arrays: Mapping[str, np.ndarray], source: object) -> Part:
    """Build a part of class `kind` from what `to_data` gave. `source` names the file in errors."""
    try:
        return _build(kind, data, arrays, NAMES[kind])
    except ModelError as error:
        raise ModelError(
            f"{source}: is damaged, or comes from a newer Earmark. {error} Restore it from a copy, or upgrade."
        ) from error


def _build(hint: Any, data: Any, arrays: Mapping[str, np.ndarray], path: str) -> Any:
    allowed = get_args(hint) or (hint,)
    if get_origin(hint) is tuple:
        if isinstance(data, list):
            return tuple(_build(allowed[0], item, arrays, f"{path}.{index}") for index, item in enumerate(data))
    elif get_origin(hint) is Literal:
        if data in allowed:
            return data
    elif not isinstance(data, dict):
        if hint is float and type(data) in (int, float):
            if math.isfinite(data):
                return float(data)
        elif type(data) in allowed:
            return data
    elif hint is np.ndarray:
        array = arrays.get(str(data.get("array")))
        if array is None or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise ModelError(f"The array for {path} is missing, or holds more than finite numbers.")
        return array
    elif (kind := KINDS.get(str(data.get("kind")))) is not None and kind in allowed:
        hints = get_type_hints(kind)
        needed = {field.name for field in fields(kind) if field.default is field.default_factory is MISSING}
        if odd := (needed - data.keys()) | (data.keys() - hints.keys() - {"kind"}):
            raise ModelError(f"The field {path}.{min(odd)} is {'unknown' if min(odd) in data else 'missing'}.")
        return kind(**{key: _build(hints[key], data[key], arrays, f"{path}.{key}") for key in hints if key in data})
    else:
        raise ModelError(f"{path} cannot be of the kind {str(data.get('kind'))[:40]!r}.")
    raise ModelError(f"{path} cannot be {repr(data)[:40]}.")
