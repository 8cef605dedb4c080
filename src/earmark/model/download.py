"""Fetch published weights once, and check them against their hash."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from earmark.cache import cache_folder
from earmark.errors import ModelError
from earmark.extractors import campplus
from earmark.extractors.spec import ExtractorSpec, Parts

Content = TypeVar("Content")


@dataclass(frozen=True)
class Source(Generic[Content]):
    url: str
    sha256: str
    read: Callable[[bytes], Content]

    @property
    def path(self) -> Path:
        return cache_folder() / "downloads" / self.url.rpartition("/")[2]

    def cached(self) -> bytes | None:
        with suppress(OSError):
            if hashlib.sha256(data := self.path.read_bytes()).hexdigest() == self.sha256:
                return data
        return None


CAMPPLUS_SOURCES = [
    Source(
        "https://modelscope.cn/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/resolve/v1.0.0/"
        "campplus_cn_en_common.pt",
        campplus.SHA256,
        campplus.parts_of,
    ),
    Source(
        "https://huggingface.co/csukuangfj/speaker-embedding-models/resolve/0743f301363dec56491a490f6d6cbc9d67f9a3bf/"
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        campplus.ONNX_SHA256,
        Parts,
    ),
]
PUBLISHED_CAMPPLUS = ExtractorSpec(
    campplus.ID, campplus.FEATURES, lambda: fetch("campplus", CAMPPLUS_SOURCES), campplus.NETWORK
)


def fetch(name: str, sources: Sequence[Source[Content]], way_out: str = "") -> Content:
    """Read the first source that is in the cache, or else the first that can be downloaded."""
    for source in sources:
        if data := source.cached():
            return source.read(data)
    import pooch

    pooch.get_logger().setLevel("ERROR")
    failures = []
    for source in sources:
        host = urlsplit(source.url).hostname
        print(f"Downloading {name} from {host}", file=sys.stderr)
        try:
            # Pooch writes a file of its own and renames it once the hash is right, so processes cannot collide.
            downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=20)
            pooch.retrieve(source.url, source.sha256, source.path.name, source.path.parent, downloader=downloader)
            return source.read(source.path.read_bytes())
        except (OSError, ValueError) as error:
            failures.append(f"{host}: {_cause(error)}")
    usual = f"pass --model with a copy of {sources[0].path.name}, or use --model builtin, which works offline"
    raise ModelError(f"{name}: could not be downloaded ({'; '.join(failures)}). Try again, or {way_out or usual}.")


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"status {error.response.status_code}"
    if isinstance(error, requests.RequestException):
        return "the connection failed"
    if isinstance(error, OSError):
        return f"{cache_folder()} cannot be written, so set EARMARK_CACHE"
    return "the file has the wrong hash"
