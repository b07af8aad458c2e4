import { byId, field } from "./examples/shared/dom.js";
import { oneAtATime } from "./examples/shared/page.js";
import { ranking, setCaption, startModelPage } from "./pretrained.js";

const form = byId("form", HTMLFormElement);

const search = oneAtATime(async () => {
  const lines = field(form, "passages").split("\n");
  const passages = lines.map((line) => line.trim()).filter(Boolean);
  if (passages.length === 0) throw new Error("There is no text to search. Paste some in above.");
  const start = performance.now();
  const closest = await python.call("search", field(form, "query"), passages);
  byId("result", HTMLElement).replaceChildren(ranking(closest, (score) => score.toFixed(3)));
  setCaption(`Passages: ${passages.length}, in ${Math.round(performance.now() - start)} ms`);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
const python = await startModelPage(search);
