import { Status, call, warnings } from "./api.js";
import { ask, button, clock, count, make, named, notice, save } from "./dom.js";
import { Picker } from "./picker.js";

const SHOWN = 100;
const section = document.querySelector("#people");
const [form, filter, heading] = ["form", "#filter", "#count"].map((part) => section.querySelector(part));
const [status, listStatus] = [".status", "#list-status"].map((part) => new Status(section.querySelector(part)));
export const pickers = [new Picker(section.querySelector(".picker"), "Recordings", { multiple: true })];
let everybody = [];

export const refresh = () =>
  listStatus.run(async ({ signal }) => {
    everybody = await call("people", undefined, { signal });
    const names = everybody.slice(0, 10 * SHOWN).map(({ name }) => make("option", { value: name }));
    document.querySelector("#names").replaceChildren(...names);
    show();
  });

export async function enrol(fields, options) {
  const result = await call("enroll", fields, options);
  await refresh();
  const text = result.added ? `: added ${count(result.added, "clip")}.` : ": already has this.";
  return [result.name, [notice("done", named(result.name), text), ...warnings(result)]];
}

function show() {
  const wanted = filter.value.trim().normalize().toLowerCase();
  const found = everybody.filter(({ name }) => name.toLowerCase().includes(wanted));
  heading.textContent = everybody.length ? count(everybody.length, "person", "people") : "Nobody yet";
  section.querySelector("#csv").hidden = !everybody.length;
  filter.hidden = everybody.length < 8 && !wanted;
  section.querySelector("#list").replaceChildren(...found.slice(0, SHOWN).map(row));
  const more = found.length > SHOWN ? `And ${count(found.length - SHOWN, "other")}. Type a name to find them.` : "";
  const none = everybody.length ? "No name matches." : "People whom you enrol appear here.";
  section.querySelector("#list-note").textContent = found.length ? more : none;
}

function row({ name, clips, speech_seconds: seconds }) {
  const list = make("ul", { class: "clips" });
  const ontoggle = ({ target }) => target.open && listStatus.run(() => showClips(name, list));
  return make(
    "li",
    {},
    make("strong", {}, named(name)),
    button("Rename", () => rename(name), { "aria-label": `Rename ${name}` }),
    button("Forget", () => forget(name), { "aria-label": `Forget ${name}` }),
    make("details", { ontoggle }, make("summary", {}, `${count(clips, "clip")}, ${clock(seconds)} of speech`), list),
  );
}

async function showClips(name, list) {
  const entries = await call("people/clips", { name });
  const rows = [...new Map(entries.map((entry) => [entry.clip, entry])).values()].map(({ clip, source }) => {
    const shown = source === "<voiceprint>" ? `Voiceprint ${clip.slice(0, 8)}` : source;
    return make("li", {}, named(shown), button("Remove", () => forget(name, clip), { "aria-label": `Remove ${shown}` }));
  });
  list.replaceChildren(...rows);
}

// The row that had the focus is drawn anew.
async function change(question) {
  if (!(await ask(question))) return;
  await refresh();
  heading.focus();
}

const rename = (name) =>
  change({
    title: ["Rename ", named(name)],
    label: "New name",
    input: { value: name },
    action: "Rename",
    act: async (typed) => {
      const other = everybody.find((person) => person.name === typed.trim() && person.name !== name);
      if (!other) return call("people/rename", { name, new_name: typed });
      return ask({
        title: ["There is already a ", named(other.name)],
        text: "If they are one person, their clips can be put together. This cannot be undone.",
        action: "Merge",
        act: () => call("people/rename", { name, new_name: typed, merge: true }),
      });
    },
  });

const forget = (name, clip) =>
  change({
    title: [clip ? "Remove this clip of " : "Forget ", named(name), "?"],
    text: `${clip ? "Its voiceprint is" : "The name and all voiceprints are"} erased from the gallery for good.`,
    action: clip ? "Remove" : "Forget",
    danger: true,
    act: () => call("people/forget", { name, clip }),
  });

filter.addEventListener("input", show);
section.querySelector("#csv").addEventListener("click", () =>
  listStatus.run(async () => save(await call("people.csv", undefined, { type: "blob" }), "people.csv")),
);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  status.run(async (options) => {
    const [, notices] = await enrol({ name: form.elements.name.value, ...(await pickers[0].chosen()) }, options);
    form.reset();
    pickers[0].set([]);
    return notices;
  });
});
