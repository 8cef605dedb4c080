// Calls to the service, with their progress and their errors.

import { ask, button, make, notice } from "./dom.js";

export const about = {};
export const falseAccepts = () => document.querySelector("#share").value;

// `fields` is sent as a form. Fields that are empty are left out.
export async function call(path, fields, { type = "json", json = false, signal, show } = {}) {
  const request = await send(path, json ? JSON.stringify(fields) : fields && form(fields), signal, show);
  if (request.status === 401 && (await askForToken())) return call(path, fields, { type, json, signal, show });
  if (request.status < 300 && type === "blob") return request.response;
  const result = await new Response(request.response).json().catch(() => null);
  if (request.status >= 300) throw new Error(result?.detail ?? `The service answered with status ${request.status}.`);
  return result;
}

function form(fields) {
  const body = new FormData();
  let size = 0;
  for (const [key, values] of Object.entries(fields)) {
    for (const value of [values].flat().filter(Boolean)) {
      body.append(key, value);
      size += value.size ?? 0;
    }
  }
  const most = about.limits?.upload_megabytes;
  if (size > most * 1e6) throw new Error(`That is over ${most} MB. Send less, or raise the service's --max-upload.`);
  return body;
}

// Unlike `fetch`, XMLHttpRequest tells how much has been sent.
function send(path, body, signal, show) {
  const request = new XMLHttpRequest();
  const token = sessionStorage.getItem("token");
  request.open(body ? "POST" : "GET", path);
  request.responseType = "blob";
  if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);
  if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
  if (show) watch(request, show);
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => request.abort());
    request.onload = () => resolve(request);
    request.onabort = () => reject(signal?.reason);
    request.onerror = () => reject(new Error("The service did not answer. Check that it runs, and choose the file again."));
    request.send(body);
  });
}

function watch(request, show) {
  const job = crypto.getRandomValues(new Uint32Array(2)).join("-");
  request.setRequestHeader("X-Job-Id", job);
  request.upload.onprogress = ({ loaded, total }) => show("Uploading", loaded / total);
  request.upload.onload = async () => {
    show("Listening");
    await pause();
    while (request.readyState === request.OPENED) {
      const state = await call(`progress/${job}`).catch(() => ({}));
      if (state.waiting) show("Waiting for another long recording");
      else if (state.seconds_read < 0.99 * state.seconds) show("Listening", state.seconds_read / state.seconds);
      else if (state.seconds) show("Finishing");
      await pause();
    }
  };
}

const pause = () => new Promise((resolve) => setTimeout(resolve, 400));

let asking;
function askForToken() {
  asking ??= ask({
    title: "This service needs its token",
    text: sessionStorage.getItem("token") ? "That token was wrong." : "It is the EARMARK_TOKEN that it was started with.",
    label: "Token",
    input: { type: "password", pattern: " *[!-~]+ *" },
    action: "Continue",
    act: (token) => sessionStorage.setItem("token", token.trim()),
  }).finally(() => (asking = undefined));
  return asking;
}

// Runs one piece of work at a time, and shows in `place` its progress, and then its notices or its error.
export class Status {
  constructor(place) {
    this.place = place;
  }

  clear() {
    this.running?.abort();
    this.place.replaceChildren();
  }

  async run(work) {
    this.clear();
    const { signal } = (this.running = new AbortController());
    const [bar, text] = [make("progress", { "aria-label": "Progress" }), make("span", { role: "status" }, "Working…")];
    const show = (stage, share) => {
      if (text.textContent !== `${stage}…`) text.textContent = `${stage}…`;
      if (Number.isFinite(share)) bar.value = share;
      else bar.removeAttribute("value");
    };
    this.place.append(make("div", { class: "working" }, text, bar, button("Cancel", () => this.clear())));
    try {
      const notices = await work({ signal, show });
      if (!signal.aborted) this.place.replaceChildren(...(notices ?? []));
    } catch (error) {
      if (!signal.aborted) this.place.replaceChildren(notice("error", error.message));
    }
  }
}

// The page has buttons for what a warning tells users of the command line to type.
export const warnings = (result) =>
  (result.warnings ?? []).map((text) => notice("warning", text.replace(/with `earmark gallery .*/, "of their clips, under People.")));

// Ties a section's form to `work`, which gives what to show and the notices. A result goes when its input changes.
export function task(section, work) {
  const [form, place] = [section.querySelector("form"), section.querySelector(".result")];
  const status = new Status(section.querySelector(".status"));
  const reset = () => {
    status.clear();
    place.replaceChildren();
  };
  form.addEventListener("picked", reset);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    reset();
    status.run(async (options) => {
      const [shown, result] = await work(options);
      options.signal.throwIfAborted();
      place.replaceChildren(shown);
      shown.scrollIntoView({ block: "nearest" });
      return warnings(result);
    });
  });
}
