"""OpenVINO, imported without its usage reports, and its compiled graphs, cached on disk."""

import hashlib
import io
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from earmark.errors import EarmarkError
from earmark.output import cache_folder, whole

# Importing openvino imports its model converter, which reports usage over the network. It does without if that fails.
_CONVERTER = "openvino.tools.ovc"
_blocked = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
try:
    import openvino as ov
    import openvino.opset13 as ops
finally:
    if _blocked:
        del sys.modules[_CONVERTER]

# The bindings set up their link to NumPy on first use, and deadlock if two threads get there at once.
ov.Tensor(np.zeros(1, np.float32), shared_memory=True).data.copy()

__all__ = ["compiled", "core", "ops", "ov"]


@cache
def core() -> Any:
    return ov.Core()


def compiled(build: Callable[[], Any], key: bytes, streams: int) -> Any:
    """Compile what `build` returns for `streams` single-threaded requests. `key` must tell all graphs apart."""
    settings = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": streams,
        "INFERENCE_PRECISION_HINT": "f32",  # What is not 8-bit stays 32-bit, so that every processor agrees.
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    machine = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    path = cache_folder() / "graphs" / hashlib.sha256(key + repr([ov.__version__, machine]).encode()).hexdigest()[:32]
    with suppress(OSError, RuntimeError), path.open("rb") as file:
        digest, blob = file.read(32), file.read()
        if hashlib.sha256(blob).digest() == digest:  # A damaged graph could crash the process, or compute nonsense.
            return core().import_model(io.BytesIO(blob), "CPU", settings)
    model = core().compile_model(build(), "CPU", settings)
    with suppress(EarmarkError), whole(path) as draft:  # Without a cache, only the next start is slower.
        blob = model.export_model().getvalue()
        draft.write_bytes(hashlib.sha256(blob).digest() + blob)
    return model
