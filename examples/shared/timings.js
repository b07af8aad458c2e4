/** A pair of bars that compares pyweb_tensor's time with NumPy's. */

import { element } from "./dom.js";

/** @typedef {{ ours: number, numpy: number, error: number }} Timing Seconds, and relative error. */

/** Results further apart than this, relative to the largest value, do not count as the same. */
const TOLERANCE = 1e-4;

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * @param {string} name
 * @param {number} seconds
 * @param {number} longest
 */
function lane(name, seconds, longest) {
  const bar = element("span", { className: "bar" });
  bar.style.width = `${(100 * seconds) / longest}%`;
  return element(
    "div",
    { className: "lane" },
    element("span", {}, name),
    element("span", {}, bar),
    element("span", { className: "time" }, `${digits.format(seconds * 1000)} ms`),
  );
}

/** @param {Timing} timing */
export function timingBars({ ours, numpy, error }) {
  const longest = Math.max(ours, numpy);
  const ratio = (longest / Math.min(ours, numpy)).toFixed(1);
  const speed = `${ratio}× ${ours <= numpy ? "faster" : "slower"} than NumPy`;
  const agreement = error <= TOLERANCE ? "Results agree" : "Results differ";
  const detail = error === 0 ? " exactly" : `: relative error ${error.toExponential(1)}`;
  return element(
    "div",
    { className: "timing" },
    element("div", {}, lane("pyweb_tensor", ours, longest), lane("NumPy", numpy, longest)),
    element(
      "p",
      { className: "verdict" },
      element("strong", {}, speed),
      element("small", {}, agreement + detail),
    ),
  );
}
