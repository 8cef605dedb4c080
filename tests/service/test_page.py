import base64
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.formats.rttm import read_rttm
from earmark.report.words import evidence
from tests.audio.media import OTHER, SPEECH, sndfile
from tests.conftest import outside
from tests.service.browser import chromium
from tests.service.serving import JOHN, JOHN_2, LJ, ODD_NAME, PATIENCE, TALK, TOKEN, post, upload

expect.set_options(timeout=1000 * PATIENCE)
SPHERE = "talk.sph", sndfile("NIST", samples=np.concatenate([SPEECH, OTHER, SPEECH]))
DROP = """(target, [name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt())], name));
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = outside("EARMARK_TEST_CHROMIUM", shutil.which("chromium") or "/usr/bin/chromium", "Chromium")
    (microphone := tmp_path_factory.mktemp("microphone") / "voice.wav").write_bytes(sndfile("WAV", samples=OTHER))
    with chromium(program, microphone) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The size of a small phone. No script may fail, nothing may come from elsewhere, and nothing may stick out."""
    page, errors, addresses = browser.new_page(viewport={"width": 340, "height": 700}), [], []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 340 and page.title() in ("Earmark", "")
    page.close()
    assert not errors and all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", address) for address in addresses)


def drop(page, title, file):
    page.get_by_role("group", name=title).evaluate(DROP, [file[0], base64.b64encode(file[1]).decode()])


def click(place, name):
    place.get_by_role("button", name=name).click()


def tab_to(page, name):
    """Press Tab until the control of that name has the focus."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText") == name:
            return
    pytest.fail(f"The keyboard does not reach {name}.")


def test_two_voices_are_compared_by_keyboard_with_progress_and_errors(page, client):
    page.on("filechooser", lambda _: None)  # Or a key press may open the real one before it is intercepted.
    page.goto(str(client.base_url))
    click(page, "Compare the voices")
    expect(page.get_by_role("alert")).to_contain_text("First voice: drop or choose a file")
    for clip in JOHN, LJ:
        tab_to(page, "Choose a file")
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(clip)
    held = []
    page.route("**/verify", lambda route: held.append(route), times=1)
    tab_to(page, "Compare the voices")
    page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_be_visible()
    click(page, "Cancel")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    places = []
    for second, verdict in (LJ, "Different speakers"), (JOHN, "Same speaker"):
        drop(page, "Second voice", upload(second))
        expect(page.locator(".verdict")).to_have_count(0)
        click(page, "Compare the voices")
        expect(page.locator(".verdict")).to_have_text(verdict)
        llr = post(client, "/verify", a=upload(JOHN), b=upload(second)).json()["llr"]
        expect(page.locator("#compare .result")).to_contain_text(evidence(llr))
        places.append(page.locator(".marker").bounding_box()["x"])
    assert places[0] < 170 < places[1]
    drop(page, "Second voice", ("<b>notes.txt", b"hello"))
    click(page, "Compare the voices")
    expect(page.get_by_role("alert")).to_contain_text("<b>notes.txt: is not audio")
    page.get_by_role("tab", name="Compare").press("ArrowLeft")
    expect(page.get_by_role("tabpanel")).to_contain_text("Who spoke when?")


def test_a_person_is_enrolled_from_the_microphone_identified_renamed_and_forgotten(page, client):
    post(client, "/enroll", name="LJ", audio=upload(LJ))
    page.goto(f"{client.base_url}/#/people")
    click(page, "Record")
    expect(page.get_by_role("alert")).to_contain_text("microphone")
    page.context.grant_permissions(["microphone"])
    page.get_by_label("Name", exact=True).fill(ODD_NAME)
    click(page, "Record")
    expect(page.get_by_text(re.compile("Recording (0:0[3-9]|0:[1-5]|[1-9])"))).to_be_visible()
    click(page, "Enrol")  # Without stopping first.
    expect(page.locator("#list bdi")).to_have_text([ODD_NAME, "LJ"])
    assert [entry.source for entry in client.gallery.clips(ODD_NAME)] == ["recording.webm"]
    assert client.gallery.verify(ODD_NAME, JOHN).llr > client.gallery.verify(ODD_NAME, LJ).llr

    page.get_by_role("tab", name="Identify").click()
    drop(page, "Recording", upload(LJ))
    click(page, "Identify the speaker")
    expect(page.locator(".verdict")).to_have_text("LJ")
    expect(page.locator(".others bdi")).to_have_text(ODD_NAME)

    post(client, "/enroll", name="John", audio=upload(JOHN_2))
    page.get_by_role("tab", name="People").click()
    click(page, "Rename John")
    page.keyboard.type(f"{ODD_NAME}\n")
    click(page, "Merge")
    page.get_by_text("2 clips").click()
    click(page, "Remove recording.webm")
    click(page.get_by_role("dialog"), "Remove")
    expect(page.locator("#list summary")).to_contain_text(["1 clip", "1 clip"])
    with page.expect_download() as download:
        click(page, "Download CSV")
    assert download.value.path().read_bytes() == client.get("/people.csv").content
    click(page, "Forget LJ")
    click(page.get_by_role("dialog"), "Forget")
    expect(page.locator("#list bdi")).to_have_text([ODD_NAME])
    assert list(client.gallery) == [ODD_NAME] and not page.locator("main img").count()


# Browsers play the first, and the service converts the second.
@pytest.mark.parametrize("file", [TALK, SPHERE], ids=["wav", "sphere"])
def test_the_timeline_plays_where_it_is_clicked_and_enrols_a_speaker(page, client, file):
    found = post(client, "/diarize", audio=file, speakers=2).json()
    page.goto(f"{client.base_url}/#/timeline")
    drop(page, "Recording", file)
    page.get_by_label("How many?").fill("2")
    click(page, "Find the speakers")
    expect(page.locator(".lane i")).to_have_count(len(found["turns"]))
    lanes, audio = page.locator(".lane").all(), page.locator("#timeline audio")
    assert len({lane.locator("i").first.evaluate("turn => getComputedStyle(turn).background") for lane in lanes}) == 2
    audio.evaluate("audio => { audio.playbackRate = 0; }")
    lanes[0].click(position={"x": 0.8 * lanes[0].bounding_box()["width"], "y": 9})
    state = "audio => [audio.currentTime, audio.paused, audio.error]"
    assert audio.evaluate(state) == [pytest.approx(0.8 * found["end"], abs=0.2), False, None]
    tab_to(page, "Turns of Speaker 2")
    for key in "Home", "ArrowDown", "Space":
        page.keyboard.press(key)
    start = next(turn["start"] for turn in found["turns"] if turn["speaker"] == "speaker2")
    assert audio.evaluate(state) == [pytest.approx(start, abs=0.1), True, None]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    page.keyboard.type(f"{ODD_NAME}\n")
    expect(page.locator(".who bdi")).to_have_text(["Speaker 1", ODD_NAME])
    assert client.gallery.verify(ODD_NAME, JOHN).llr > client.gallery.verify(ODD_NAME, LJ).llr
    with page.expect_download() as download:
        click(page, "Download RTTM")
    assert {turn.speaker for turn in read_rttm(download.value.path())["talk"]} == {"speaker1", ODD_NAME}


def test_the_page_asks_for_the_token_and_another_sites_page_is_refused(page, serve, client):
    post(client, "/enroll", name="LJ", audio=upload(LJ))
    other = serve(token=TOKEN)
    page.goto(str(other.base_url))
    page.get_by_label("Token", exact=True).fill("wrong")
    click(page, "Continue")
    expect(page.get_by_role("dialog")).to_contain_text("That token was wrong.")
    page.keyboard.type(f"{TOKEN}\n")
    expect(page.get_by_role("tabpanel")).to_contain_text("Is it the same person?")
    form = f'<form method="post" action="{client.base_url}/people/forget"><button name="name" value="LJ">Go</button>'
    page.route("**/elsewhere", lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(f"{other.base_url}/elsewhere")
    with page.expect_response("**/forget") as answer:
        click(page, "Go")
    assert answer.value.status == 403 and list(client.gallery) == ["LJ"]
    page.goto(str(other.base_url))
