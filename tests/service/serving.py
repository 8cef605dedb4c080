"""Services on loopback, in a thread or as a whole program, and the clips to send them."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import uvicorn

from earmark import Gallery
from earmark.formats.gallery import writing
from earmark.service.access import Access
from earmark.service.app import create_app
from earmark.service.limits import Limits
from earmark.service.server import listen
from tests.audio.media import OTHER, SPEECH, sndfile
from tests.conftest import ROOT

PATIENCE = 600
TOKEN = "a-token-for-the-tests"
JOHN, JOHN_2, LJ = (ROOT / f"examples/{name}.flac" for name in ("john-1", "john-2", "ljspeech-1"))
TALK = "talk.wav", sndfile("WAV", samples=np.concatenate([SPEECH, OTHER, SPEECH]))
# Markup, a formula, a path and a field separator in one.
ODD_NAME = '=Zoë <img src=x onerror="document.title=1"> ../李, &amp;'


def upload(path):
    return path.name, path.read_bytes()


def post(client, route, **fields):
    """A tuple of a name and bytes, or a list of them, is sent as files."""
    files = [
        (key, each)
        for key, value in fields.items()
        if isinstance(value, tuple | list)
        for each in (value if isinstance(value, list) else [value])
    ]
    texts = {key: value for key, value in fields.items() if not isinstance(value, tuple | list)}
    return client.post(route, data=texts, files=files or None)


def client_of(url, **options):
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, **options)


@contextmanager
def in_thread(path, model, *, token=None, names=(), megabytes=100, hours=8, queue=256):
    """Yield a client, which also has the service's `gallery`, `desk` and `port`."""
    with writing(path, create=True):
        gallery = Gallery(path, model)
    app = create_app(gallery, Access("127.0.0.1", token, names), Limits(megabytes, hours, queue))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_keep_alive=PATIENCE))
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with client_of(f"http://127.0.0.1:{port}") as client:
                client.gallery, client.desk, client.port = gallery, app.state.desk, port
                client.get("/health")
                yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@contextmanager
def as_program(*options, **settings):
    """Yield `earmark serve` on a free port, and its address."""
    command = [sys.executable, "-c", "from earmark.cli.main import run; run()", "serve", "--port", "0"]
    with subprocess.Popen([*command, *map(str, options)], stdout=subprocess.PIPE, text=True, **settings) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
