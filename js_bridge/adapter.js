// Asking the browser for a device.
{
  const PATIENCE_SECONDS = 30;

  /**
   * With a broken driver a request may never settle. Counting ticks leaves out the time for which
   * Python keeps the thread busy.
   * @template T @param {Promise<T>} promise @returns {Promise<T>}
   */
  const withDeadline = (promise) =>
    new Promise((resolve, reject) => {
      let ticks = 0;
      const timer = setInterval(() => {
        if (++ticks < PATIENCE_SECONDS) return;
        clearInterval(timer);
        reject(new Error(`WebGPU gave no device within ${PATIENCE_SECONDS} seconds`));
      }, 1000);
      promise.then(resolve, reject).finally(() => clearInterval(timer));
    });

  /** Known at once, so that Python can turn to another device without having to wait. */
  const absence = () => {
    if (globalThis.isSecureContext === false) {
      return "WebGPU needs a secure page: serve this one over https or from localhost";
    }
    return globalThis.navigator?.gpu ? "" : "this browser has no WebGPU (navigator.gpu is missing)";
  };

  /** @param {GPUSupportedFeatures} offered @param {boolean} portable */
  const usable = (offered, portable) => {
    /** @type {GPUFeatureName[]} */
    const wanted = ["timestamp-query"];
    const language = globalThis.navigator?.gpu?.wgslLanguageFeatures;
    if (!portable) wanted.push("shader-f16");
    if (!portable && language?.has("subgroup_id")) wanted.push("subgroups");
    return wanted.filter((feature) => offered.has(feature));
  };

  /** @param {GPUSupportedLimits} limits @param {(keyof GPUSupportedLimits)[]} names */
  const pick = (limits, names) =>
    Object.fromEntries(names.map((name) => [name, Number(limits[name])]));

  /**
   * @param {GPUDevice} device @param {Partial<GPUAdapterInfo>} info
   * @param {(keyof GPUSupportedLimits)[]} limitNames
   */
  const describe = (device, info, limitNames) => {
    const { vendor = "", architecture = "", description, isFallbackAdapter } = info;
    return {
      name: description || `${vendor} ${architecture}`.trim() || "WebGPU adapter",
      isSoftware: Boolean(isFallbackAdapter),
      features: usable(device.features, false),
      limits: pick(device.limits, limitNames),
    };
  };

  /** @param {boolean} portable @param {(keyof GPUSupportedLimits)[]} limitNames */
  const request = async (portable, limitNames) => {
    const { gpu } = navigator;
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw new Error("WebGPU found no adapter: the GPU is unsupported or blocked");

    const device = await adapter.requestDevice({
      requiredFeatures: usable(adapter.features, portable),
      requiredLimits: portable ? {} : pick(adapter.limits, limitNames),
    });
    return { device, description: describe(device, adapter.info, limitNames) };
  };

  pywebTensorBridge.describeDevice = (device, limitNames) =>
    JSON.stringify(describe(device, device.adapterInfo ?? {}, limitNames));

  /** The outcome is left in fields, so that Python can take it without waiting once it is `done`. */
  pywebTensorBridge.openDevice = (heap, portable, limitNames) => {
    const problem = absence();
    if (problem) return { done: true, problem, player: null, settled: async () => {} };
    const opening = {
      done: false,
      problem: "",
      description: "",
      player: /** @type {BridgePlayer | null} */ (null),
      // A promise of its own for each caller, since cancelling one must not affect the others.
      settled: () => finished.then(() => {}),
    };
    const finished = withDeadline(request(portable, limitNames))
      .then(({ device, description }) => {
        opening.player = new pywebTensorBridge.Player(device, heap);
        opening.description = JSON.stringify(description);
      })
      .catch((error) => {
        opening.problem = error.message || String(error);
      })
      .finally(() => {
        opening.done = true;
      });
    return opening;
  };
}
