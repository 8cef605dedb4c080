import { Status, call, falseAccepts, task } from "./api.js";
import { ask, button, clock, count, make, named, save } from "./dom.js";
import { enrol } from "./people.js";
import { Picker } from "./picker.js";

const COLOURS = 7;
const STEP_SECONDS = 5;
const KEYS = "Space pauses, the left and right arrows skip, and up and down go through that speaker's turns.";
const section = document.querySelector("#timeline");
export const pickers = [new Picker(section.querySelector(".picker"), "Recording", { player: false })];
let address; // Of the audio that is loaded.

task(section, async (options) => {
  const chosen = await pickers[0].chosen();
  const fields = { speakers: section.querySelector("[name=speakers]").value, false_accepts: falseAccepts(), voices: true };
  const result = await call("diarize", { ...chosen, ...fields }, options);
  const audio = make("audio", { controls: "" });
  // The service converts what the browser cannot play, cannot seek in, or would play with the other channel mixed in.
  if (result.turns.length && (chosen.channel || !(await load(audio, chosen.audio[0])))) {
    await load(audio, await call("mp3", chosen, { ...options, type: "blob" }));
  }
  return [new Timeline(result, audio, Number(chosen.channel) || 1).root, result];
});

function load(audio, blob) {
  URL.revokeObjectURL(address);
  audio.src = address = URL.createObjectURL(blob);
  audio.load();
  return new Promise((resolve) => {
    audio.onloadedmetadata = () => resolve(Number.isFinite(audio.duration));
    audio.onerror = () => resolve(false);
  });
}

class Timeline {
  constructor(result, audio, channel) {
    Object.assign(this, { result, audio, channel, status: new Status(make("div")) });
    const people = result.speakers.length ? count(result.speakers.length, "speaker") : "No speech";
    const title = make("h3", { role: "status" }, `${people} in ${clock(result.end)}`);
    this.root = make("div", { class: "card" }, make("div", { class: "heading" }, title));
    if (!result.turns.length) return;
    this.ticks = make("div", { class: "ticks", "aria-hidden": "true" });
    this.rows = make("div", { class: "rows" }, result.speakers.map((speaker, place) => this.#row(speaker, place)), this.ticks);
    const oninput = ({ target }) => (this.rows.style.width = `${100 * 2 ** target.value}%`);
    const zoom = make("input", { type: "range", min: 0, max: 7, step: 0.5, value: 0, oninput });
    this.root.firstChild.append(button("Download RTTM", () => this.#download()));
    this.root.append(
      make("div", { class: "view" }, this.rows),
      make("div", { class: "controls" }, audio, make("label", {}, "Zoom", zoom)),
      make("p", { class: "note" }, "Press a line to listen from there. ", make("span", { id: "keys" }, KEYS)),
      this.status.place,
    );
    audio.addEventListener("timeupdate", () => this.#follow());
    new ResizeObserver(() => this.#drawTicks()).observe(this.rows);
  }

  #row(speaker, place) {
    const { end: length } = this.result;
    const turns = this.result.turns.filter((turn) => turn.speaker === speaker.speaker);
    const share = (seconds) => `${(100 * seconds) / length}%`;
    const lane = make(
      "div",
      { class: "lane", role: "slider", tabindex: 0, "aria-describedby": "keys", "aria-valuemax": length },
      turns.map(({ start, end }) =>
        make("i", { title: `${clock(start)} to ${clock(end)}`, style: { left: share(start), width: share(end - start) } }),
      ),
    );
    lane.addEventListener("click", ({ clientX }) => {
      const box = lane.getBoundingClientRect();
      this.#play((length * (clientX - box.left)) / box.width);
    });
    lane.addEventListener("keydown", (event) => this.#press(event, turns));
    const name = named("");
    const label = (text, known) => {
      name.textContent = text;
      lane.setAttribute("aria-label", `Turns of ${text}`);
      naming.textContent = known ? "Add to gallery" : "Name";
      naming.setAttribute("aria-label", `${naming.textContent}: ${text}`);
      input.value = known ? text : "";
    };
    const input = { list: "names" };
    const naming = button("", async () => {
      const enrolled = await ask({
        title: "Who is this?",
        text: "A voiceprint of this speaker is added to the gallery, under a new name or a known one.",
        label: "Name",
        input,
        action: "Enrol",
        act: (typed) => enrol({ name: typed, voice: speaker.voice }),
      });
      if (!enrolled) return;
      for (const turn of turns) turn.speaker = enrolled[0];
      label(enrolled[0], true);
      this.status.place.replaceChildren(...enrolled[1]);
    });
    const known = speaker.llr !== null;
    label(known ? speaker.speaker : `Speaker ${place + 1}`, known);
    const time = make("span", { class: "note" }, clock(speaker.seconds));
    const who = make("div", { class: "who" }, make("strong", {}, name), time, speaker.voice && naming);
    return make("div", { style: { "--colour": `var(--speaker-${place % COLOURS})` } }, who, lane);
  }

  #press(event, turns) {
    const now = this.audio.currentTime;
    const toggle = () => (this.audio.paused ? this.#play(now) : this.audio.pause());
    const action = {
      " ": toggle,
      Enter: toggle,
      ArrowLeft: () => this.#seek(now - STEP_SECONDS),
      ArrowRight: () => this.#seek(now + STEP_SECONDS),
      ArrowUp: () => this.#play((turns.findLast(({ start }) => start < now - 1) ?? turns[0]).start),
      ArrowDown: () => this.#play((turns.find(({ start }) => start > now + 0.01) ?? turns[0]).start),
      Home: () => this.#seek(0),
      End: () => this.#seek(this.result.end),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  #seek(seconds) {
    this.audio.currentTime = Math.max(seconds, 0);
    this.#follow();
  }

  #play(seconds) {
    this.#seek(seconds);
    this.audio.play().catch(() => {}); // It fails if it is paused again at once.
  }

  #follow() {
    const now = Math.min(this.audio.currentTime, this.result.end);
    const view = this.rows.parentElement;
    const left = (this.rows.offsetWidth * now) / this.result.end;
    this.rows.style.setProperty("--now", `${(100 * now) / this.result.end}%`);
    if (left < view.scrollLeft || left > view.scrollLeft + view.clientWidth) view.scrollLeft = left - view.clientWidth / 4;
    for (const lane of this.rows.querySelectorAll(".lane")) {
      lane.setAttribute("aria-valuenow", now.toFixed(1));
      lane.setAttribute("aria-valuetext", clock(now));
    }
  }

  #drawTicks() {
    const { end: length } = this.result;
    const room = this.rows.offsetWidth / 70;
    const step = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].find((each) => length / each <= room) ?? 7200;
    const times = Array.from({ length: Math.ceil(length / step - 0.5) }, (_, place) => place * step);
    this.ticks.replaceChildren(...times.map((time) => make("span", { style: { left: `${(100 * time) / length}%` } }, clock(time))));
    this.#follow();
  }

  #download() {
    const { id, turns } = this.result;
    this.status.run(async () => {
      save(await call("rttm", { id, turns, channel: this.channel }, { json: true, type: "blob" }), `${id}.rttm`);
    });
  }
}
