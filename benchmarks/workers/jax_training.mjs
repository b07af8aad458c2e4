// jax-js: the forward pass, the backward pass and Adam in one `jit` function.

import { ADAM, arrange, HEADS, MODELS, NORM_EPSILON, withFirstLosses } from "./models.mjs";

/**
 * jax-js consumes its operands, so each layer takes its own references.
 * @param {any} jax
 * @returns {import("./models.mjs").Layers}
 */
function layersOf({ numpy: np, nn, lax }) {
  return {
    dense(x, [weight, bias], relu) {
      const y = np.matmul(x.ref, weight.ref).add(bias.ref);
      return relu ? nn.relu(y) : y;
    },
    convolve(x, [weight, bias], padding) {
      const sums = lax.conv(x.ref, weight.ref, [1, 1], padding ? "SAME" : "VALID");
      const y = nn.relu(sums.add(bias.ref.reshape([-1, 1, 1])));
      const [count, channels, side] = y.shape;
      return np.max(y.reshape([count, channels, side / 2, 2, side / 2, 2]), [3, 5]);
    },
    flatten: (images) => images.ref.reshape([images.shape[0], -1]),
    embed(tokens, table, positions) {
      const rows = np.matmul(tokens.ref, table.ref).reshape([-1, ...positions.shape]);
      return rows.add(positions.ref).reshape([-1, table.shape[1]]);
    },
    norm: (x, [scale, shift]) =>
      nn.standardize(x.ref, -1, { epsilon: NORM_EPSILON }).mul(scale.ref).add(shift.ref),
    attend(x, length) {
      const heads = x.ref.reshape([x.shape[0] / length, length, 3 * HEADS, -1]);
      const mixed = nn.dotProductAttention(...np.split(heads, 3, 2), { isCausal: true });
      return mixed.reshape([x.shape[0], -1]);
    },
    gelu: (x) => nn.gelu(x.ref),
    add: (a, b) => a.ref.add(b.ref),
  };
}

/**
 * @param {any} jax
 * @param {import("./models.mjs").Model} model
 */
function stepOf(jax, model) {
  const { numpy: np, nn } = jax;
  /** @type {(weights: any[], batch: any, labels: any) => any} */
  const lossOf = (weights, batch, labels) =>
    nn
      .logSoftmax(model(layersOf(jax), batch, weights))
      .mul(labels.ref)
      .sum(1)
      .mean()
      .neg();

  /** @type {(state: any, batch: any, labels: any) => any} */
  return ({ weights, means, squares, decay1, decay2 }, batch, labels) => {
    const [loss, gradients] = jax.valueAndGrad(lossOf)(jax.tree.ref(weights), batch, labels);
    /** @type {any} */
    const next = { weights: [], means: [], squares: [] };
    next.decay1 = decay1.mul(ADAM.beta1);
    next.decay2 = decay2.mul(ADAM.beta2);
    for (const [i, gradient] of gradients.entries()) {
      const mean = means[i].mul(ADAM.beta1).add(gradient.ref.mul(1 - ADAM.beta1));
      const square = squares[i].mul(ADAM.beta2).add(np.square(gradient).mul(1 - ADAM.beta2));
      const spread = np.sqrt(square.ref.div(np.subtract(1, next.decay2.ref))).add(ADAM.epsilon);
      const change = mean.ref.div(np.subtract(1, next.decay1.ref)).div(spread).mul(ADAM.rate);
      next.weights.push(weights[i].sub(change));
      next.means.push(mean);
      next.squares.push(square);
    }
    return [next, loss];
  };
}

/**
 * @param {any} jax
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 */
export function prepareTraining(jax, row, inputs) {
  /** @param {import("./protocol.mjs").Input} input */
  const upload = ({ values, shape }) => jax.numpy.array(values, { shape });
  const { batch, labels, weights } = arrange(row, inputs);
  const zeros = () => weights.map((w) => upload({ ...w, values: w.values.map(() => 0) }));
  const one = () => upload({ shape: [], values: Float32Array.of(1) });
  const examples = [batch, labels].map(upload);
  const step = jax.jit(stepOf(jax, /** @type {import("./models.mjs").Model} */ (MODELS[row.op])));
  let state = {
    weights: weights.map(upload),
    means: zeros(),
    squares: zeros(),
    decay1: one(),
    decay2: one(),
  };
  /** @type {any} */
  let loss;
  const trainer = {
    launch() {
      loss?.dispose();
      [state, loss] = step(state, ...jax.tree.ref(examples));
      // Every output of a `jit` call waits on the same work, so asking for one submits it all.
      loss.ref.gpuBufferSync();
    },
    wait: () => jax.getWebGPUDevice().queue.onSubmittedWorkDone(),
  };
  return withFirstLosses(row, trainer, () => loss.ref.data());
}
