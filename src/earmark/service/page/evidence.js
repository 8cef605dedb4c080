// An LLR in words and on a scale.

import { about } from "./api.js";
import { make } from "./dom.js";

// The scale has a band for each factor of ten, on either side of no evidence.
function words(llr) {
  const band = Math.min(Math.floor(Math.abs(llr) / Math.LN10), about.strengths.length - 1);
  return `${about.strengths[band]} evidence`;
}

function place(llr) {
  const share = 0.5 + llr / Math.LN10 / (2 * about.strengths.length);
  return `${100 * Math.min(Math.max(share, 0.01), 0.99)}%`;
}

function times(llr) {
  const [factor, most] = [Math.exp(Math.abs(llr)), 10 ** about.strengths.length];
  if (factor > most) return `over ${most.toLocaleString("en")} times`;
  return `about ${Number(factor.toPrecision(2)).toLocaleString("en")} times`;
}

// `sides` says what a negative and a positive LLR speak for.
export function explain(llr, sides) {
  const [against, favoured] = llr > 0 ? sides : [...sides].reverse();
  return make(
    "p",
    {},
    make("strong", {}, `${words(llr)} for `, favoured(), "."),
    ` What was heard is ${times(llr)} as likely from `,
    favoured(),
    " as from ",
    against(),
    ".",
  );
}

export function scale(llr, threshold, sides) {
  const bands = (side) =>
    about.strengths.map((strength, band) => make("span", { class: side, style: { "--band": band } }, strength));
  return make(
    "div",
    { class: "scale", role: "img", "aria-label": `${words(llr)}: LLR ${llr.toFixed(1)}` },
    make(
      "div",
      { class: "bands" },
      bands("against").reverse(),
      bands("for"),
      make("i", { class: "threshold", style: { left: place(threshold) } }),
      make("i", { class: "marker", style: { left: place(llr) } }),
    ),
    make("div", { class: "ends" }, make("span", {}, "← ", sides[0]()), make("span", {}, sides[1](), " →")),
  );
}

export function figures({ llr, threshold, speech_seconds: seconds }) {
  const speech = [seconds].flat().map((each) => `${each.toFixed(1)} s`);
  return make(
    "p",
    { class: "note" },
    `Log-likelihood ratio ${llr.toFixed(1)}. A match needs ${threshold.toFixed(1)}, the mark under the scale. `,
    `From ${speech.join(" and ")} of speech.`,
  );
}
