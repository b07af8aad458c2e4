// TF.js: its fused layers and its own Adam, with images in its native channels-last layout.

import { ADAM, arrange, HEADS, MODELS, NORM_EPSILON, withFirstLosses } from "./models.mjs";

const GELU_SCALE = 2 * Math.sqrt(2 / Math.PI);
const GELU_CUBIC = 0.044715;

/**
 * @param {any} tf
 * @param {(name: string, make: () => any) => any} constant Uploads a value only once.
 * @returns {import("./models.mjs").Layers}
 */
function layersOf(tf, constant) {
  /** @param {number} value */
  const scalar = (value) => constant(`${value}`, () => tf.scalar(value));
  /** @param {number} length */
  const causalMask = (length) =>
    constant("mask", () => {
      const values = Array.from({ length: length ** 2 }, (_, at) =>
        at % length > at / length ? -1e9 : 0,
      );
      return tf.tensor(values, [length, length]);
    });
  return {
    dense: (a, [b, bias], relu) =>
      tf.fused.matMul({ a, b, bias, activation: relu ? "relu" : "linear" }),
    convolve(x, [filter, bias], padding) {
      const pad = padding ? "same" : "valid";
      const y = tf.fused.conv2d({ x, filter, bias, strides: 1, pad, activation: "relu" });
      return tf.maxPool(y, 2, 2, "valid");
    },
    flatten: (images) => tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [images.shape[0], -1]),
    embed(tokens, table, positions) {
      const rows = tf.reshape(tf.matMul(tokens, table), [-1, ...positions.shape]);
      return tf.reshape(tf.add(rows, positions), [-1, table.shape[1]]);
    },
    norm(x, [scale, shift]) {
      // Means are products, as the gradient of `tf.mean` builds an array of ones on the CPU.
      const width = x.shape[1];
      const average = constant("average", () => tf.fill([width, 1], 1 / width));
      const centred = tf.sub(x, tf.matMul(x, average));
      const variance = tf.add(tf.matMul(tf.square(centred), average), scalar(NORM_EPSILON));
      return tf.add(tf.mul(tf.mul(centred, tf.rsqrt(variance)), scale), shift);
    },
    attend(x, length) {
      const count = x.shape[0] / length;
      const heads = tf.transpose(tf.reshape(x, [count, length, 3 * HEADS, -1]), [0, 2, 1, 3]);
      const [query, key, value] = tf.split(heads, 3, 1);
      const scores = tf.matMul(tf.mul(query, scalar(query.shape[3] ** -0.5)), key, false, true);
      const mixed = tf.matMul(tf.softmax(tf.add(scores, causalMask(length))), value);
      return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [x.shape[0], -1]);
    },
    gelu(x) {
      const slope = tf.add(
        tf.mul(tf.square(x), scalar(GELU_SCALE * GELU_CUBIC)),
        scalar(GELU_SCALE),
      );
      return tf.mul(x, tf.sigmoid(tf.mul(x, slope)));
    },
    add: (a, b) => tf.add(a, b),
  };
}

/**
 * @param {any} tf
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @param {boolean} isPacked Keeps all weights in one variable, which saves most of Adam's kernels.
 * @param {() => Promise<unknown>} wait
 */
export function prepareTraining(tf, row, inputs, isPacked, wait) {
  const { batch, labels, weights } = arrange(row, inputs);
  const model = /** @type {import("./models.mjs").Model} */ (MODELS[row.op]);
  /** @type {(input: import("./protocol.mjs").Input, order: number[]) => any} */
  const upload = ({ values, shape }, order) =>
    shape.length === 4 ? tf.transpose(tf.tensor(values, shape), order) : tf.tensor(values, shape);
  /** @type {Record<string, any>} */
  const kept = { batch: upload(batch, [0, 2, 3, 1]), labels: upload(labels, []) };
  const layers = layersOf(tf, (name, make) => {
    kept[name] ??= tf.keep(make());
    return kept[name];
  });

  const initial = weights.map((weight) => upload(weight, [2, 3, 1, 0]));
  const sizes = initial.map((weight) => weight.size);
  const pack = () => tf.concat(initial.map((weight) => tf.reshape(weight, [-1])));
  const variables = (isPacked ? [tf.tidy(pack)] : initial).map((values) => tf.variable(values));
  const unpack = () =>
    [...tf.split(variables[0], sizes)].map((part, i) => tf.reshape(part, initial[i].shape));
  const lossOf = () =>
    tf.losses.softmaxCrossEntropy(
      kept.labels,
      model(layers, kept.batch, isPacked ? unpack() : variables),
      undefined,
      0,
      tf.Reduction.MEAN,
    );

  const optimizer = tf.train.adam(ADAM.rate, ADAM.beta1, ADAM.beta2, ADAM.epsilon);
  /** @type {any} */
  let loss;
  const trainer = {
    launch() {
      loss?.dispose();
      loss = optimizer.minimize(lossOf, true, variables);
    },
    wait,
  };
  return withFirstLosses(row, trainer, () => loss.data());
}
