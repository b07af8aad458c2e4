// The JavaScript side of ../protocol.py.

/**
 * @typedef {object} Row
 * @property {string} op
 * @property {string} file The stream of floats that its inputs are cut from.
 * @property {number[][]} inputs Their shapes.
 * @property {number[]} output Its shape.
 * @property {number[]} positions Flat positions of the outputs to report.
 * @property {string} dtype
 * @property {Record<string, number | undefined>} options
 * @property {string | null} graph A model's ONNX file, or the listing of its GGUF files.
 * @property {"upload" | "readback" | null} transfer A copy that each launch includes.
 * @property {number} batch_ms
 * @property {number} wake_ms
 *
 * @typedef {object} Job
 * @property {string} library
 * @property {Record<string, Row>} rows
 * @property {Record<string, number | null>} files
 * @property {string | null} wheel
 * @property {boolean} cold
 *
 * @typedef {object} Input
 * @property {number[]} shape
 * @property {Float32Array<ArrayBuffer>} values
 *
 * @typedef {object} Prepared A computation whose inputs are on the GPU.
 * @property {() => unknown} launch Starts it. A promise that it returns is awaited.
 * @property {() => Promise<unknown>} wait Settles when the GPU has finished every launch.
 * @property {() => Promise<number[]>} sample The latest output, at the row's positions.
 *
 * @typedef {Record<string, () => Promise<Prepared>>} Variants Ways of doing one row, by name.
 *
 * @typedef {object} Library
 * @property {string} version
 * @property {boolean} [isOnCpu]
 * @property {(row: Row, inputs: Input[]) => Variants} variants
 *
 * @typedef {object} SelfTimed A library whose work is no series of launches.
 * @property {string} version
 * @property {boolean} [isOnCpu]
 * @property {(row: Row) => Promise<() => Promise<object>>} timer Gets a row ready to be measured.
 */

/** @type {Job} */
export const job = await (await fetch("/job.json")).json();
export const browser = `Chromium ${navigator.userAgent.match(/Chrome\/(\d+)/)?.[1]}`;
/** @type {Map<string, Uint8Array<ArrayBuffer>>} The job's files, by name. */
export const files = new Map();

/**
 * Posts an answer, and gives the next command.
 * @param {string} answer
 */
export async function exchange(answer) {
  return (await fetch("/next", { method: "POST", body: answer })).text();
}

/** @param {string} path */
export async function download(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} is missing`);
  return new Uint8Array(await response.arrayBuffer());
}

export async function downloadFiles() {
  for (const [name, size] of Object.entries(job.files)) {
    files.set(name, await download(`/inputs/${name}${size ? `?bytes=${size}` : ""}`));
  }
}

/** @param {string} name */
export function readFile(name) {
  return /** @type {Uint8Array<ArrayBuffer>} */ (files.get(name));
}

/**
 * @param {string} name
 * @returns {Promise<any>}
 */
export function importFromKit(name) {
  return import(`/kit/${name}`);
}

/**
 * @param {string} name An npm package.
 * @returns {Promise<string>}
 */
export async function kitVersion(name) {
  return (await (await fetch("/kit/versions.json")).json())[name];
}

/** @param {number[]} shape */
export function sizeOf(shape) {
  return shape.reduce((size, length) => size * length, 1);
}

/**
 * @param {Row} row
 * @param {Float32Array<ArrayBuffer>} values
 */
export function inDtype(row, values) {
  if (row.dtype === "token") return new Int32Array(values);
  return row.dtype === "float16" ? new Float16Array(values) : values;
}

/** @param {Row} row */
export function isComplex(row) {
  return row.op.startsWith("fft");
}

/**
 * The real and the imaginary part of an input whose last axis holds the two.
 * @param {Input} input
 * @returns {Input[]}
 */
export function splitParts({ shape, values }) {
  return [0, 1].map((part) => ({
    shape: shape.slice(0, -1),
    values: new Float32Array(values.length / 2).map((_, index) => values[2 * index + part] ?? 0),
  }));
}

/**
 * @param {Row} row
 * @param {ArrayLike<number>} output
 */
export function samplesOf(row, output) {
  if (output.length !== sizeOf(row.output)) {
    throw new Error(`the result has ${output.length} elements, expected shape ${row.output}`);
  }
  return row.positions.map((position) => Number(output[position]));
}
