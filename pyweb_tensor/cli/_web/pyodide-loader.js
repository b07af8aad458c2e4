// Pyodide's `loadPyodide`, for any static host. Browsers refuse a module or streamed WebAssembly of
// the wrong MIME type, and many hosts know none for .mjs or .wasm. So the modules come from copies
// named .js, and the WebAssembly gets its type here.

const WASM = "application/wasm";

/**
 * Whether a host has sent its front page in place of a file that it lacks.
 * @param {Response} response
 * @param {string} url As it was asked for.
 */
async function isFallbackPage(response, url) {
  if (/\.html?$/i.test(url) || !response.headers.get("Content-Type")?.startsWith("text/html")) {
    return false;
  }
  return /^\s*<(!doctype|html|!--)/i.test(await response.clone().text());
}

/**
 * Throws unless the response has the file, however the host says that it is missing.
 * @param {Response} response
 * @param {string} url
 */
async function checked(response, url) {
  if (!response.ok) throw new Error(`Cannot load ${url}: status ${response.status}`);
  if (await isFallbackPage(response, url)) {
    throw new Error(`Cannot load ${url}: the host sent a web page in its place`);
  }
  return response;
}

/** @param {URL} url */
export async function fetchFile(url) {
  return new Uint8Array(await (await checked(await fetch(url), url.href)).arrayBuffer());
}

/**
 * @param {import("pyodide").PyodideConfig} [options] `indexURL` is this file's folder by default.
 * @returns {Promise<import("pyodide").PyodideAPI>}
 */
export async function loadPyodide(options = {}) {
  const indexURL = options.indexURL ?? new URL(".", import.meta.url).href;
  const [{ loadPyodide: load }, { default: createPyodideModule }] = await Promise.all([
    import(`${indexURL}pyodide.js`),
    import(`${indexURL}pyodide.asm.js`),
  ]);
  const plainFetch = fetch;
  // Pyodide would only log a missing file, and then wait for ever.
  const { promise: failure, reject } = Promise.withResolvers();
  self.fetch = async (resource, init) => {
    const url = String(resource);
    if (!url.startsWith(indexURL)) return plainFetch(resource, init);
    try {
      const response = await checked(await plainFetch(resource, init), url);
      if (!url.endsWith(".wasm") || response.headers.get("Content-Type") === WASM) return response;
      return new Response(response.body, { headers: { "Content-Type": WASM } });
    } catch (error) {
      reject(error);
      throw error;
    }
  };
  try {
    return await Promise.race([load({ ...options, indexURL, createPyodideModule }), failure]);
  } finally {
    self.fetch = plainFetch;
  }
}
