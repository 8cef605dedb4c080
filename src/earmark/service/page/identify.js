import { call, falseAccepts, task } from "./api.js";
import { make, named } from "./dom.js";
import { explain, figures, scale } from "./evidence.js";
import { Picker } from "./picker.js";

const section = document.querySelector("#identify");
export const pickers = [new Picker(section.querySelector(".picker"), "Recording")];

function details(identity) {
  if (identity.llr === null) return [make("p", {}, "Nobody is enrolled yet. Add somebody under People.")];
  const closest = identity.name ?? identity.runners_up[0].name;
  const sides = [() => "somebody else", () => named(closest)];
  const others = identity.runners_up.filter((other) => other.name !== closest);
  const row = ({ name, llr }) => make("li", {}, named(name), make("span", { class: "note" }, `LLR ${llr.toFixed(1)}`));
  const short = identity.name === null && identity.llr > 0;
  return [
    identity.name === null && make("p", {}, "The closest is ", named(closest), short ? ", but not close enough." : "."),
    explain(identity.llr, sides),
    scale(identity.llr, identity.threshold, sides),
    figures(identity),
    others.length && make("div", { class: "others" }, make("h4", {}, "Next closest"), make("ol", {}, others.map(row))),
  ];
}

task(section, async (options) => {
  const identity = await call("identify", { ...(await pickers[0].chosen()), false_accepts: falseAccepts() }, options);
  const known = identity.name !== null;
  const verdict = make("h3", { class: `verdict ${known ? "yes" : "no"}` }, known ? named(identity.name) : "Nobody known");
  return [make("div", { class: "card" }, verdict, details(identity)), identity];
});
