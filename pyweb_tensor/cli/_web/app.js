// The page of an exported app: shows the worker's progress, text and pictures.

/**
 * @typedef {{type: "progress", loaded: number, total: number}
 *   | {type: "started", device: string, versions: Record<string, string>}
 *   | {type: "stdout" | "stderr" | "note", text: string}
 *   | {type: "picture", png: Uint8Array<ArrayBuffer>}
 *   | {type: "exit", code: number}
 *   | {type: "failed", message: string}} AppEvent
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {number} bytes */
const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

const output = element("output");
const progress = /** @type {HTMLProgressElement} */ (element("progress"));
let deviceName = "";

/**
 * @param {"loading" | "running" | "done" | "failed"} state
 * @param {string} text
 */
function setStatus(state, text) {
  document.body.dataset.state = state;
  element("status").textContent = text;
}

/**
 * @param {string} stream
 * @param {string} text
 */
function showText(stream, text) {
  if (output.lastElementChild?.className !== stream) {
    output.append(Object.assign(document.createElement("pre"), { className: stream }));
  }
  output.lastElementChild?.append(text);
}

/** @param {Uint8Array<ArrayBuffer>} png */
function showPicture(png) {
  const image = new Image();
  image.alt = `Picture ${output.querySelectorAll("img").length + 1} from the program`;
  image.src = URL.createObjectURL(new Blob([png], { type: "image/png" }));
  output.append(image);
}

/** @param {AppEvent} event */
function handle(event) {
  switch (event.type) {
    case "progress":
      progress.value = event.loaded / event.total;
      setStatus(
        "loading",
        event.loaded < event.total
          ? `Loading: ${megabytes(event.loaded)} of ${megabytes(event.total)} MB`
          : "Starting Python",
      );
      break;
    case "started":
      deviceName = event.device;
      element("versions").textContent = Object.entries(event.versions)
        .map((pair) => pair.join(" "))
        .join(" · ");
      setStatus("running", `Running on ${deviceName}`);
      break;
    case "stdout":
    case "stderr":
      showText(event.type, event.text);
      break;
    case "note":
      element("note").append(`${event.text}. `);
      break;
    case "picture":
      showPicture(event.png);
      break;
    case "exit":
      if (event.code === 0) setStatus("done", `Finished on ${deviceName}`);
      else setStatus("failed", `The program stopped with exit code ${event.code}.`);
      break;
    case "failed":
      worker.terminate();
      setStatus("failed", event.message);
      break;
  }
}

const worker = new Worker(new URL("app-worker.js", import.meta.url), { type: "module" });
worker.onmessage = ({ data }) => handle(data);
worker.onerror = ({ message }) =>
  handle({ type: "failed", message: message ?? "Cannot load the page's worker." });
setStatus("loading", "Loading");
