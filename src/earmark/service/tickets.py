"""A speaker's voiceprints as text that a client hands back to enrol them, so the service need keep nothing."""

import base64
import hmac
import json
import secrets

import numpy as np

from earmark.errors import EarmarkError
from earmark.formats.voiceprint import Voiceprint
from earmark.tasks.gallery_search import Voice

_KEY = secrets.token_bytes(32)  # Signed, so that nothing but the model's own output reaches the gallery.


def write_ticket(voice: Voice) -> str:
    text = json.dumps([vars(each) | {"vector": each.vector.tolist()} for each in voice])
    content = base64.urlsafe_b64encode(text.encode()).decode()
    return f"{_signature(content)}.{content}"


def read_ticket(ticket: str) -> Voice:
    signature, _, content = ticket.partition(".")
    if not (ticket.isascii() and hmac.compare_digest(signature, _signature(content))):
        raise EarmarkError("The voice was not made by this run of the service. Diarize the recording again.")
    fields = json.loads(base64.urlsafe_b64decode(content))
    return tuple(Voiceprint(**each | {"vector": np.array(each["vector"], np.float32)}) for each in fields)


def _signature(content: str) -> str:
    return hmac.new(_KEY, content.encode(), "sha256").hexdigest()
