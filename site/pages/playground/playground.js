import { byId, element } from "../examples/shared/dom.js";
import { attempt, startPython } from "../examples/shared/page.js";
import { PythonError } from "../examples/shared/python.js";
import { appendOutput } from "../output.js";
import {
  deleteDraft,
  draftKeys,
  hasUnsavedDrafts,
  isDraft,
  lastDraft,
  readDraft,
  saveEdit,
} from "./drafts.js";
import { createEditor } from "./editor.js";

/** @import { Kernel, Python } from "../examples/shared/python.js" */

const LABEL_LENGTH = 40;

const picker = byId("example", HTMLSelectElement);
const firstExample = picker.options[0].value;
const drafts = byId("drafts", HTMLOptGroupElement);
const deleteButton = byId("delete", HTMLButtonElement);
const unsavedNote = byId("unsaved", HTMLElement);
const runButton = byId("run", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);
const showWgsl = byId("wgsl", HTMLInputElement);
const result = byId("result", HTMLElement);
const kernels = byId("kernels", HTMLElement);

/** @type {Python} */
let python;
/** @type {"loading" | "idle" | "running"} */
let state = "loading";
/** What the editor holds. The key is an example's name or a draft's key, as in the picker. */
let shown = { key: firstExample, text: "" };
/** The key that was asked for last. An example that arrives after it has changed is dropped. */
let wanted = shown.key;
/** @type {string | undefined} */
let lastRun;

/** @param {typeof state} next */
function enter(next) {
  state = next;
  runButton.disabled = state === "loading";
  stopButton.disabled = state !== "running";
}

async function boot() {
  enter("loading");
  ({ python } = await startPython());
  python.onOutput = (output) => appendOutput(result, output);
  enter("idle");
}

/** @param {Kernel[]} dispatched */
function listKernels(dispatched) {
  const listings = dispatched.map(({ name, source, dispatches }, index) =>
    element(
      "details",
      { className: "listing", open: index === 0 },
      element("summary", {}, `${name} × ${dispatches}`),
      element("pre", { tabIndex: 0 }, source),
    ),
  );
  const title = dispatched.length > 0 ? "Generated WGSL" : "No GPU kernel was dispatched";
  kernels.replaceChildren(element("h2", {}, title), ...listings);
}

async function run() {
  if (state !== "idle") return;
  enter("running");
  lastRun = editor.text();
  result.replaceChildren();
  kernels.replaceChildren();
  await attempt(async () => {
    try {
      if (showWgsl.checked) listKernels(await python.trace(editor.text()));
      else await python.run(editor.text());
    } catch (error) {
      if (!(error instanceof PythonError)) throw error;
      appendOutput(result, { kind: "stderr", text: error.traceback });
    }
  });
  if (!stopButton.disabled) enter("idle");
}

/** Python cannot be interrupted without cross-origin isolation, so replace the interpreter. */
async function stop() {
  python.stop();
  await boot();
}

/**
 * @param {string} key
 * @param {number} index
 */
function draftOption(key, index) {
  const start = (readDraft(key) ?? "").trim().split("\n")[0].slice(0, LABEL_LENGTH);
  return element("option", { value: key }, `Draft ${index + 1}: ${start || "empty"}`);
}

function updatePicker() {
  drafts.replaceChildren(...draftKeys().map(draftOption));
  drafts.hidden = drafts.children.length === 0;
  picker.value = wanted;
  deleteButton.hidden = !isDraft(shown.key);
  unsavedNote.hidden = !hasUnsavedDrafts();
}

/** @param {string} name */
async function fetchExample(name) {
  const response = await fetch(`examples/${name}.py`);
  if (!response.ok) throw new Error(`${response.url} did not load (status ${response.status}).`);
  return response.text();
}

/** @param {string} key */
async function show(key) {
  wanted = key;
  try {
    const text = isDraft(key) ? (readDraft(key) ?? "") : await fetchExample(key);
    if (wanted !== key) return;
    shown = { key, text };
    editor.load(text);
  } finally {
    if (wanted === key) wanted = shown.key;
    updatePicker();
  }
}

async function deleteShown() {
  const { key } = shown;
  if (!confirm("Delete this draft for good?")) return;
  deleteDraft(key);
  await attempt(() => show(lastDraft() ?? firstExample));
}

const editor = createEditor(byId("editor", HTMLElement), {
  onRun: run,
  onEdit(text) {
    shown = { key: saveEdit(shown, text), text };
    wanted = shown.key;
    updatePicker();
  },
});

runButton.addEventListener("click", run);
stopButton.addEventListener("click", stop);
deleteButton.addEventListener("click", deleteShown);
showWgsl.addEventListener("change", () => {
  if (!showWgsl.checked) kernels.replaceChildren();
  else if (editor.text() === lastRun) run();
});
picker.addEventListener("change", () => attempt(() => show(picker.value)));
addEventListener("storage", updatePicker);
addEventListener("pageshow", updatePicker);
addEventListener("beforeunload", (event) => {
  if (hasUnsavedDrafts()) event.preventDefault();
});

await Promise.all([attempt(() => show(lastDraft() ?? firstExample)), boot()]);
// A draft waits for the Run button: it may be the endless loop that made its author reload.
if (!isDraft(shown.key)) await run();
