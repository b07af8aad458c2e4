// The JavaScript side of ../protocol.py.

import { readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * @typedef {object} Row
 * @property {string} op
 * @property {string} file The stream of floats that its inputs are cut from.
 * @property {number[][]} inputs Their shapes.
 * @property {number[]} output Its shape.
 * @property {number[]} positions Flat positions of the outputs to report.
 * @property {string} dtype
 * @property {Record<string, number | undefined>} options
 * @property {string | null} graph A model's ONNX file.
 * @property {"upload" | "readback" | null} transfer A copy that each launch includes.
 *
 * @typedef {object} Job
 * @property {string} library
 * @property {string[]} tasks
 * @property {Record<string, Row>} rows
 * @property {string} kit
 * @property {string} inputs
 * @property {string | null} wheel
 * @property {number} batches
 * @property {number} batch_ms
 * @property {number | null} slow_ms A first launch that takes longer is the only one.
 *
 * @typedef {object} Input
 * @property {number[]} shape
 * @property {Float32Array<ArrayBuffer>} values
 *
 * @typedef {object} Prepared A computation whose inputs are on the GPU.
 * @property {() => unknown} launch Starts it. A promise that it returns is awaited.
 * @property {() => Promise<unknown>} wait Settles when the GPU has finished every launch.
 * @property {() => Promise<number[]>} sample The latest output, at the row's positions.
 * @property {() => unknown} dispose
 *
 * @typedef {Record<string, () => Promise<Prepared>>} Variants Ways of doing one row, by name.
 *
 * @typedef {object} Library
 * @property {string} version
 * @property {(row: Row, inputs: Input[]) => Variants} variants
 */

/** @type {Job} */
export const job = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"));

/**
 * Writes at once, so that a crash in the next line cannot lose the event.
 * @param {object} event
 */
export function emit(event) {
  writeSync(process.stdout.fd, `@bench ${JSON.stringify(event)}\n`);
}

/** @param {string} name */
export function kitPath(name) {
  return join(job.kit, name);
}

/**
 * @param {string} name
 * @returns {Promise<any>}
 */
export function importFromKit(name) {
  return import(pathToFileURL(kitPath(name)).href);
}

/**
 * @param {string} name An npm package.
 * @returns {string}
 */
export function kitVersion(name) {
  return JSON.parse(readFileSync(kitPath("versions.json"), "utf8"))[name];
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
