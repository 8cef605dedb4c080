import { call, falseAccepts, task } from "./api.js";
import { make } from "./dom.js";
import { explain, figures, scale } from "./evidence.js";
import { Picker } from "./picker.js";

const SIDES = [() => "two speakers", () => "one speaker"];
const section = document.querySelector("#compare");
export const pickers = [
  new Picker(section.querySelector("#first"), "First voice"),
  new Picker(section.querySelector("#second"), "Second voice"),
];

function heading({ same, llr }) {
  if (same) return llr > 0 ? ["yes", "Same speaker"] : ["unsure", "Accepted, but only by a lenient setting"];
  return llr > 0 ? ["unsure", "Alike, but not enough for a match"] : ["no", "Different speakers"];
}

task(section, async (options) => {
  const [a, b] = [await pickers[0].chosen(), await pickers[1].chosen()];
  const fields = { a: a.audio, a_channel: a.channel, b: b.audio, b_channel: b.channel, false_accepts: falseAccepts() };
  const verdict = await call("verify", fields, options);
  const [kind, text] = heading(verdict);
  const shown = make(
    "div",
    { class: "card" },
    make("h3", { class: `verdict ${kind}` }, text),
    explain(verdict.llr, SIDES),
    scale(verdict.llr, verdict.threshold, SIDES),
    figures(verdict),
  );
  return [shown, verdict];
});
