"""ONNX files from WeSpeaker and 3D-Speaker, and the front end that each was trained on."""

import hashlib
import io
from dataclasses import replace

from earmark.errors import ModelError
from earmark.extractors import campplus
from earmark.extractors.spec import WPE, ExtractorSpec, Parts, extractor_id
from earmark.frontend.features import FeatureSettings

WINDOW_AND_SCALE = {"wespeaker": ("hamming", 32768.0), "3d-speaker": ("povey", 1.0)}
# The makers' own exports carry no metadata, but their tensors' names tell them apart.
MAKERS = {("feats", "embs"): "wespeaker", ("feature", "embedding"): "3d-speaker", ("x", "embedding"): "3d-speaker"}


def foreign_id(graph: bytes, features: FeatureSettings) -> str:
    if features.wpe:
        return foreign_id(graph, replace(features, wpe=False)) + WPE
    is_campplus = features == campplus.FEATURES and hashlib.sha256(graph).hexdigest() == campplus.ONNX_SHA256
    return campplus.ID if is_campplus else extractor_id(graph, features)


def foreign_spec(graph: bytes, source: object) -> ExtractorSpec:
    """Describe the ONNX file `graph`. `source` names it in errors."""
    from earmark.extractors.engine import core

    fix = "Give a model folder, the CAM++ checkpoint, or an ONNX file from WeSpeaker or 3D-Speaker."
    try:
        model = core().read_model(io.BytesIO(graph))
    except RuntimeError as error:
        raise ModelError(f"{source}: is not a model, or is damaged. {fix}") from error
    paths = [["framework", key] for key in ("framework", "sample_rate", "normalize_samples")]
    notes = {path[1]: model.get_rt_info(path).astype(str) for path in paths if model.has_rt_info(path)}
    maker = notes.get("framework") or MAKERS.get((model.input(0).any_name, model.outputs[-1].any_name))
    shape = model.input(0).partial_shape
    if maker not in WINDOW_AND_SCALE or len(model.inputs) != 1 or shape.rank.is_dynamic or len(shape) != 3:
        raise ModelError(f"{source}: is an ONNX model whose front end is unknown. {fix}")
    if shape[1].is_static:
        raise ModelError(f"{source}: takes only clips of {shape[1]} frames. Export it with a free time axis.")
    window, scale = WINDOW_AND_SCALE[maker]
    try:
        features = FeatureSettings(
            rate=int(notes.get("sample_rate", 16000)),
            bands=shape[2].get_length() if shape[2].is_static else 80,
            window=window,  # type: ignore[arg-type]
            scale={"0": 32768.0, "1": 1.0}.get(notes.get("normalize_samples", ""), scale),
            normalise="mean",
        )
    except (ValueError, ModelError) as error:
        raise ModelError(f"{source}: describes a front end that cannot be built ({error}). {fix}") from error
    return ExtractorSpec(foreign_id(graph, features), features, lambda: Parts(graph))
