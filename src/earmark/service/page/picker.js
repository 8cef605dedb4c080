// A place to drop or choose recordings, or to make one.

import { button, clock, make, notice } from "./dom.js";

// A browser's clean-up changes the voice.
const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

export class Picker {
  files = [];

  // Its form hears "picked" when the user changes the choice.
  constructor(root, title, { multiple = false, player = true } = {}) {
    Object.assign(this, { root, title, multiple });
    const input = make("input", { type: "file", hidden: "", onchange: () => this.#take(input) });
    input.multiple = multiple;
    this.label = make("p", { class: "chosen" });
    this.level = make("meter", { "aria-label": "Sound level", hidden: "" });
    this.player = player && make("audio", { controls: "", hidden: "", onerror: () => (this.player.hidden = true) });
    this.errors = make("div");
    this.recordButton = button("Record", () => (this.recorder ? this.recorder.stop() : this.#record()), { class: "record" });
    this.channels = make(
      "select",
      { "aria-label": "Channel", onchange: () => this.#announce() },
      ["", "1", "2"].map((value) => make("option", { value }, value ? `Channel ${value}` : "All channels")),
    );
    const choose = button(multiple ? "Choose files" : "Choose a file", () => input.click());
    root.append(
      make("div", { class: "what" }, make("h3", {}, title), this.label, this.level),
      make("div", { class: "buttons" }, choose, this.recordButton, this.channels),
      ...[this.player, this.errors, input].filter(Boolean),
    );
    root.setAttribute("role", "group");
    root.setAttribute("aria-label", title);
    for (const type of ["dragover", "dragleave", "drop"]) {
      root.addEventListener(type, (event) => {
        event.preventDefault();
        root.classList.toggle("over", type === "dragover");
        if (type === "drop") this.#take(event.dataTransfer);
      });
    }
    this.set([]);
  }

  // Ends a recording that is still running.
  async chosen() {
    this.submitted = true;
    await this.stop();
    this.submitted = false;
    if (!this.files.length) throw new Error(`${this.title}: drop or choose a file, or record one.`);
    return { audio: this.files, channel: this.channels.value };
  }

  stop() {
    this.recorder?.stop();
    return this.recorded;
  }

  set(files) {
    this.files = files;
    this.errors.replaceChildren();
    this.root.classList.toggle("filled", files.length > 0);
    this.label.textContent = files.map((file) => file.name).join(", ") || "Drop audio or video here";
    this.channels.hidden = !files.length;
    this.channels.value = "";
    if (!this.player) return;
    this.player.pause();
    URL.revokeObjectURL(this.player.src);
    this.player.hidden = files.length !== 1;
    if (files.length === 1) this.player.src = URL.createObjectURL(files[0]);
  }

  async #take(source) {
    const files = [...source.files];
    if ("value" in source) source.value = ""; // Or choosing the same file again would go unnoticed.
    if (!files.length) return;
    if (files.length > 1 && !this.multiple) return this.#fail("Drop one file here.");
    if (this.recorder) await this.stop();
    this.set(files);
    this.#announce();
  }

  #announce() {
    if (!this.submitted) this.root.dispatchEvent(new Event("picked", { bubbles: true }));
  }

  #fail(message) {
    this.errors.replaceChildren(notice("error", message));
  }

  async #record() {
    if (this.asking) return;
    if (!navigator.mediaDevices) return this.#fail("Browsers record only on localhost or over HTTPS. Choose a file.");
    this.asking = true;
    const stream = await navigator.mediaDevices.getUserMedia({ audio: RAW }).catch((error) => {
      const refused = error.name === "NotAllowedError";
      this.#fail(refused ? "The microphone is blocked. Allow it in the address bar." : "No microphone can be used.");
    });
    this.asking = false;
    if (!stream) return;
    this.set([]);
    this.#announce();
    const recorder = (this.recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128000 }));
    const stopShowing = this.#showRecording(stream);
    this.recorded = new Promise((resolve) => {
      recorder.ondataavailable = ({ data }) => {
        stopShowing();
        for (const track of stream.getTracks()) track.stop();
        this.recorder = undefined;
        this.set([new File([data], `recording.${data.type.match(/\/(\w+)/)?.[1] ?? "webm"}`, { type: data.type })]);
        this.#announce();
        resolve();
      };
    });
    recorder.start();
  }

  // Shows the time and the level, and returns what ends that.
  #showRecording(stream) {
    const [context, started] = [new AudioContext(), performance.now()];
    const analyser = context.createMediaStreamSource(stream).connect(context.createAnalyser());
    const samples = new Float32Array(analyser.fftSize);
    const timer = setInterval(() => {
      analyser.getFloatTimeDomainData(samples);
      this.level.value = Math.sqrt(Math.max(...samples.map(Math.abs)));
      this.label.textContent = `Recording ${clock((performance.now() - started) / 1000)}`;
    }, 80);
    const mark = (live) => {
      this.root.classList.toggle("live", live);
      this.level.hidden = !live;
      this.recordButton.textContent = live ? "Stop" : "Record";
    };
    mark(true);
    return () => {
      clearInterval(timer);
      context.close();
      mark(false);
    };
  }
}
