import { Status, about, call } from "./api.js";
import * as compare from "./compare.js";
import * as identify from "./identify.js";
import * as people from "./people.js";
import * as timeline from "./timeline.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

// The address ends in #/people, not #people, or the browser would scroll to the panel and move the focus.
function showTab() {
  const chosen = tabs.find((tab) => location.hash === `#/${panelOf(tab).id}`) ?? tabs[0];
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    panelOf(tab).hidden = tab !== chosen;
  }
  // Nothing may record or play out of sight.
  for (const picker of [compare, identify, people, timeline].flatMap((panel) => panel.pickers)) picker.stop();
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  if (["people", "timeline"].includes(panelOf(chosen).id)) people.refresh();
}

tabs.forEach((tab, place) => {
  tab.addEventListener("click", () => (location.hash = `/${panelOf(tab).id}`));
  tab.addEventListener("keydown", ({ key }) => {
    const next = { ArrowLeft: place - 1, ArrowRight: (place + 1) % tabs.length, Home: 0, End: -1 }[key];
    if (next === undefined) return;
    tabs.at(next).focus();
    tabs.at(next).click();
  });
});

// A file that misses its place must not take the page away.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

document.querySelector("#share").addEventListener("change", () => {
  for (const form of document.querySelectorAll("#compare form, #identify form")) form.dispatchEvent(new Event("picked"));
});

const starting = new Status(document.querySelector("#start"));
const start = () =>
  starting.run(async () => {
    Object.assign(about, await call("about"));
    document.querySelector("#about").textContent = `Model ${about.model}, gallery ${about.gallery}.`;
    showTab();
  });
addEventListener("hashchange", () => (about.model ? showTab() : start()));
start();
