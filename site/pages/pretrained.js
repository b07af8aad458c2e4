/** What the pages with a pretrained model share: loading it, and showing scores. */

import { byId, element, field } from "./examples/shared/dom.js";
import { attempt, startExample } from "./examples/shared/page.js";

/**
 * Start Python. The Load button then calls its `load`, and enables #inputs.
 * @param {() => void} onLoaded
 */
export async function startModelPage(onLoaded) {
  const loader = byId("loader", HTMLFormElement);
  const controls = byId("controls", HTMLFieldSetElement);
  const inputs = byId("inputs", HTMLFieldSetElement);
  const bar = byId("bar", HTMLProgressElement);
  const fetched = byId("fetched", HTMLElement);
  const { python } = await startExample();

  /**
   * @param {number} done
   * @param {string} label
   */
  function show(done, label) {
    bar.value = done;
    fetched.textContent = label;
  }
  python.onProgress = show;

  loader.addEventListener("submit", async (event) => {
    event.preventDefault();
    const model = field(loader, "model").trim();
    controls.disabled = inputs.disabled = true;
    show(0, "Connecting");
    await attempt(async () => {
      await python.callWithProgress("load", model);
      inputs.disabled = false;
    });
    controls.disabled = false;
    if (inputs.disabled) {
      byId("problem", HTMLElement).scrollIntoView({ block: "nearest" });
      return show(0, "No model is loaded.");
    }
    show(1, `Loaded ${model}`);
    onLoaded();
  });
  return python;
}

/**
 * A list of texts, each with a bar for its score.
 * @param {[number, string][]} scored
 * @param {(score: number) => string} format
 */
export function ranking(scored, format) {
  const items = scored.map(([score, text]) => {
    const bar = element("span", { className: "bar" });
    bar.style.width = `${Math.max(score, 0) * 100}%`;
    return element("li", {}, element("span", {}, text), element("code", {}, format(score)), bar);
  });
  return element("ol", { className: "ranking" }, ...items);
}

/** @param {string} text What the last result took, for under it. */
export function setCaption(text) {
  byId("caption", HTMLElement).textContent = text;
}
