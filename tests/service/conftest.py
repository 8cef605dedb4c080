from contextlib import ExitStack

import pytest

from earmark.service.server import open_gallery
from tests.service.serving import in_thread


@pytest.fixture(scope="session")
def model(tmp_path_factory, own_cache):
    return open_gallery(tmp_path_factory.mktemp("service") / "g", "builtin", workers=2, float32=False).model


@pytest.fixture(scope="package")
def usual_service(tmp_path_factory, model):
    with in_thread(tmp_path_factory.mktemp("service") / "people.db", model) as client:
        yield client


@pytest.fixture
def client(usual_service):
    """Of a service with the usual settings and nobody enrolled."""
    usual_service.gallery.forget(*usual_service.gallery)
    return usual_service


@pytest.fixture
def serve(tmp_path, model):
    """Start a service with other settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            in_thread(tmp_path / "people.db", settings.pop("model", model), **settings)
        )
