"""OpenVINO, imported without its usage reports, and its compiled graphs, cached on disk."""

import hashlib
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from earmark.cache import cache_folder
from earmark.errors import EarmarkError
from earmark.output import whole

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

_SETTINGS: dict[str, object] = {
    "INFERENCE_PRECISION_HINT": "f32",  # What is not 8-bit stays 32-bit, so that every processor agrees.
    "ENABLE_CPU_PINNING": False,
    "ENABLE_HYPER_THREADING": True,
    "SNIPPETS_MODE": "DISABLE",  # Its fused kernels gain 2%, but making them doubles the time to load a graph.
}


@cache
def core() -> Any:
    return ov.Core()


def compiled(build: Callable[[], Any], key: bytes, streams: int) -> Any:
    """Compile what `build` returns for `streams` single-threaded requests. `key` must tell all graphs apart."""
    settings = _SETTINGS | {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": streams}
    machine = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key += repr([ov.__version__, machine, _SETTINGS]).encode()
    path = cache_folder() / "graphs" / hashlib.sha256(key).hexdigest()[:32]
    with suppress(OSError, RuntimeError, ValueError):
        stored = np.memmap(path, np.uint8, "c")  # Mapped, since copying it costs a tenth of a second.
        if _checksum(stored[:-4].data) == stored[-4:].tobytes():  # A damaged graph could compute nonsense.
            model = core().import_model(ov.Tensor(stored[:-4], shared_memory=True), "CPU", settings)
            model.stored = stored  # Its weights still lie there.
            return model
    model = core().compile_model(build(), "CPU", settings)
    with suppress(EarmarkError), whole(path) as draft:  # Without a cache, only the next start is slower.
        blob = model.export_model().getvalue()
        draft.write_bytes(blob + _checksum(blob))
    return model


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)
