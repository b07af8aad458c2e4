import { byId, element } from "./examples/shared/dom.js";
import { oneAtATime } from "./examples/shared/page.js";
import { ranking, setCaption, startModelPage } from "./pretrained.js";

const file = byId("file", HTMLInputElement);
const result = byId("result", HTMLElement);
const picture = element("img", { alt: "Your picture" });

const classify = oneAtATime(async () => {
  const chosen = file.files?.[0];
  if (chosen === undefined) return;
  setCaption("");
  result.replaceChildren(element("p", { className: "placeholder" }, chosen.name));
  const start = performance.now();
  const labels = await python.call("name", chosen);
  setCaption(`${chosen.name}, in ${Math.round(performance.now() - start)} ms`);
  URL.revokeObjectURL(picture.src);
  picture.src = URL.createObjectURL(chosen);
  const percent = (/** @type {number} */ score) => `${(100 * score).toFixed(1)}%`;
  result.replaceChildren(picture, ranking(labels, percent));
});

file.addEventListener("change", classify);
const python = await startModelPage(classify);
