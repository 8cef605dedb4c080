"""Make page.png from the example clips: python -m docs.make_screenshot MODEL"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageOps

from tests.service.browser import chromium
from tests.service.serving import JOHN, JOHN_2, LJ, as_program, client_of, post, upload

HEIGHT, SCALE, MARGIN = 806, 1.5, 24

with tempfile.TemporaryDirectory() as folder:
    clips, talk = (JOHN, LJ, JOHN_2, LJ.with_stem("ljspeech-2")), Path(folder, "examples.wav")
    soundfile.write(talk, np.concatenate([soundfile.read(clip)[0] for clip in clips]), 16000)
    with (
        as_program("--gallery", Path(folder, "people.db"), "--model", sys.argv[1]) as (_, url),
        client_of(url) as client,
        chromium(shutil.which("chromium"), talk) as browser,
    ):
        post(client, "/enroll", name="John", audio=upload(JOHN))
        desk, phone = (
            browser.new_page(viewport={"width": width, "height": HEIGHT}, device_scale_factor=SCALE, has_touch=touch)
            for width, touch in ((1020, False), (390, True))
        )
        desk.goto(url)
        desk.set_input_files("#first input", JOHN)
        desk.set_input_files("#second input", JOHN_2)
        desk.click("#compare .primary")
        desk.wait_for_selector(".verdict")
        phone.goto(f"{url}#/timeline")
        phone.set_input_files("#timeline [type=file]", talk)
        phone.click("#timeline .primary")
        phone.tap(".lane")
        phone.evaluate("scrollTo(0, 0)")
        shots = [ImageOps.expand(Image.open(io.BytesIO(page.screenshot())), 2, "#c4ccd6") for page in (desk, phone)]

sheet = Image.new("RGBA", (shots[0].width + MARGIN + shots[1].width, shots[0].height))
sheet.paste(shots[0])
sheet.paste(shots[1], (shots[0].width + MARGIN, 0))
sheet.save(Path(__file__).with_name("page.png"), optimize=True)
