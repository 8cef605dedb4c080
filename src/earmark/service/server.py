"""Start the service, and stop it."""

import logging
import signal
import socket
import ssl
import sys
from pathlib import Path

import numpy as np
import uvicorn
from threadpoolctl import threadpool_limits

import earmark.audio.ffmpeg  # noqa: F401 (the first request should not wait for it)
from earmark.api.gallery import Gallery
from earmark.errors import EarmarkError, warn
from earmark.formats.clip import Clip
from earmark.formats.gallery import writing
from earmark.formats.paths import exists
from earmark.service.access import Access, is_loopback
from earmark.service.app import create_app
from earmark.service.gate import log
from earmark.service.limits import Limits
from earmark.tasks.embed import Embedder
from earmark.tasks.embed_shared import SharedEmbedder


def open_gallery(path: Path, model: str | None, *, workers: int | None, float32: bool) -> Gallery:
    """A gallery, made if need be, that is ready to answer and whose callers share tapes."""
    gallery = Gallery(path, model, workers=workers, float32=float32)
    embedders = gallery.model.embedders
    embedders[:] = [SharedEmbedder(each.spec, workers=workers, float32=float32) for each in embedders]
    if not exists(gallery.path):
        with writing(gallery.path, create=True):
            log.info("Made the new gallery %s", gallery.path)
    gallery.search()
    for embedder in embedders:
        _warm_up(embedder)
    return gallery


def _warm_up(embedder: Embedder) -> None:
    """Load the graphs for short clips, usual ones and full tapes. Beeps pass the range of 8 bits, and load 32."""
    rate = 16000
    noise, steps = np.random.default_rng(0).normal(0, 0.1, 23 * rate), np.arange(5 * rate)
    for samples in noise[: 2 * rate], noise[: 5 * rate], noise, np.sin(steps / 5) * (steps % 8000 < 1000) / 2:
        embedder.embed([Clip("", (samples, rate))], vad=False)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise EarmarkError(f"{host} port {port}: cannot be used ({cause}). Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def start_log() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes the bodies that it cannot parse.


def run(listener: socket.socket, gallery: Gallery, access: Access, limits: Limits, certificate: Path | None) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish what was accepted."""
    config = uvicorn.Config(
        create_app(gallery, access, limits),
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=certificate,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise EarmarkError(
            f"{certificate}: cannot be used. Give one PEM file with a certificate and its key."
        ) from error
    if not (certificate or is_loopback(access.host)):
        warn(
            "The token and the audio cross the network unencrypted. Give --certificate, or put an HTTPS proxy in front."
        )
    for stop in signal.SIGTERM, signal.SIGINT:  # Uvicorn passes the signal on once it has finished.
        signal.signal(stop, lambda *_: sys.exit(0))
    host = f"[{access.host}]" if ":" in access.host else access.host
    print(f"Earmark is at http{'s' * bool(certificate)}://{host}:{listener.getsockname()[1]}/", flush=True)
    with threadpool_limits(1, "blas"):  # Its threads would only fight the requests'.
        uvicorn.Server(config).run([listener])
