// WebGL2: holds textures of four words a texel, and plays lists of draws into them.
{
  const [DRAW, COMMIT, REPEAT] = [0, 1, 2];
  const TEXEL_BYTES = 16;
  const MAX_TARGETS = 4;
  const MAX_SPARE_BYTES = 128 * 2 ** 20;
  const COVER = `#version 300 es
    void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;
  // Each word is 1 if arithmetic has kept NaN or infinity. The operands are hidden from the compiler.
  const SELF_TEST = `#version 300 es
    precision highp float;
    precision highp int;
    uniform uvec4 params[2];
    out uvec4 result;
    bool isNan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
    bool isInfinity(float x) { return floatBitsToUint(x) == 0x7f800000u; }
    void main() {
      vec4 a = uintBitsToFloat(params[0]), b = uintBitsToFloat(params[1]);
      float zero = a.x, one = a.y, huge = a.z, nan = a.w, infinity = b.x, alsoInfinity = b.y;
      result = uvec4(
        isNan(nan + one) && isNan(nan * zero),
        isNan(infinity * zero) && isNan(infinity - alsoInfinity),
        isInfinity(infinity + one),
        isInfinity(huge * huge));
    }`;
  const SELF_TEST_OPERANDS = [0, 1, 2 ** 127, Number.NaN, Infinity, Infinity, 0, 0];

  /** @typedef {{ texture: WebGLTexture, frame: WebGLFramebuffer, width: number, height: number }} Sheet */

  class GlPlayer {
    /** @type {Map<number, Sheet>} */
    #sheets = new Map();
    /** @type {Sheet[]} Least recently used first. */
    #spares = [];
    /** @type {{ handle: number, sheet: Sheet, top: number, end: number }[]} */
    #staged = [];
    /** @type {{ program: WebGLProgram, params: WebGLUniformLocation | null }[]} */
    #programs = [];
    #finishes = 0;

    /** @param {WebGL2RenderingContext} gl @param {BridgeHeap} heap */
    constructor(gl, heap) {
      this.gl = gl;
      this.heap = heap;
      this.cover = this.#shader(gl.VERTEX_SHADER, COVER);
      this.several = gl.createFramebuffer();
      this.stamp = this.#sheet(1, 1);
      gl.disable(gl.DITHER);
    }

    /** JSON, or nothing if the context is lost already. */
    describe() {
      const { gl } = this;
      const info = gl.getExtension("WEBGL_debug_renderer_info");
      const probes = Array.from({ length: MAX_TARGETS }, () => this.#sheet(1, 1));
      this.#attach(probes);
      const status = gl.checkFramebufferStatus(gl.DRAW_FRAMEBUFFER);
      for (const probe of probes) this.#delete(probe);
      const description = JSON.stringify({
        name: gl.getParameter(info ? info.UNMASKED_RENDERER_WEBGL : gl.RENDERER),
        side: Math.min(
          gl.getParameter(gl.MAX_TEXTURE_SIZE),
          ...(gl.getParameter(gl.MAX_VIEWPORT_DIMS) ?? []),
        ),
        // Older phones cannot hold four texels for each fragment.
        hasFourTargets: status === gl.FRAMEBUFFER_COMPLETE,
      });
      return gl.isContextLost() ? "" : description;
    }

    /** Whether arithmetic is seen to lose NaN or infinity, as GLSL lets it. */
    losesSpecials() {
      const number = this.#programs.length;
      if (this.compile(number, [SELF_TEST])) return false;
      this.#use(number, [], new Uint32Array(new Float32Array(SELF_TEST_OPERANDS).buffer));
      this.#draw([this.stamp], 0, 1, 1);
      const words = this.#rows(this.stamp, 0, 1);
      this.forget(number);
      return words.includes(0) && !this.gl.isContextLost();
    }

    /** @param {number} handle @param {number} width @param {number} height */
    create(handle, width, height) {
      this.#sheets.set(handle, this.#sheet(width, height));
    }

    /** @param {number} handle */
    destroy(handle) {
      this.#delete(this.#get(handle));
      this.#sheets.delete(handle);
    }

    /** @param {number} handle @param {number} address @param {number} size */
    write(handle, address, size) {
      const { texture, width } = this.#get(handle);
      const rowBytes = width * TEXEL_BYTES;
      const rows = address % 4 ? 0 : Math.floor(size / rowBytes);
      this.gl.bindTexture(this.gl.TEXTURE_2D, texture);
      if (rows) this.#put(0, width, rows, this.heap.words(address, (rows * rowBytes) / 4));
      const rest = this.heap.bytes(address, size).subarray(rows * rowBytes);
      const padded = new Uint8Array(Math.ceil(rest.length / rowBytes) * rowBytes);
      padded.set(rest);
      if (rest.length)
        this.#put(rows, width, padded.length / rowBytes, new Uint32Array(padded.buffer));
    }

    /** @param {number} handle @param {number} start @param {number} size @param {number} address */
    read(handle, start, size, address) {
      const sheet = this.#get(handle);
      const rowBytes = sheet.width * TEXEL_BYTES;
      const top = Math.floor(start / rowBytes);
      const words = this.#rows(sheet, top, Math.ceil((start + size) / rowBytes));
      this.heap.write(address, new Uint8Array(words.buffer, start - top * rowBytes, size));
    }

    /** What has gone wrong since the last call, as far as the driver has got. */
    check() {
      const { gl } = this;
      const errors = new Set();
      for (let error = gl.getError(); error && !errors.has(error); error = gl.getError()) {
        errors.add(error);
      }
      if (gl.isContextLost()) return "lost";
      if (errors.has(gl.OUT_OF_MEMORY)) {
        for (const spare of this.#spares.splice(0)) this.#delete(spare);
        return "memory";
      }
      return [...errors].map((error) => `WebGL error 0x${error.toString(16)}`).join(", ");
    }

    /** Wait for all draws, and check. A read that has silently failed brings no stamp. */
    finish() {
      const { gl } = this;
      gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.stamp.frame);
      gl.clearBufferuiv(gl.COLOR, 0, [++this.#finishes, 0, 0, 0]);
      const [stamp] = this.#rows(this.stamp, 0, 1);
      return this.check() || (stamp === this.#finishes ? "" : "lost");
    }

    /** Settles once `finish` would no longer have to wait for the draws so far. */
    async idle() {
      const { gl } = this;
      const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
      gl.flush();
      while (fence && gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) {
        await new Promise((resolve) => setTimeout(resolve));
      }
      gl.deleteSync(fence);
    }

    /**
     * Make programs from number `first` on, all of them or none, and give any complaint.
     * @param {number} first @param {string[]} sources Fragment shaders.
     */
    compile(first, sources) {
      const { gl } = this;
      this.forget(first);
      const started = sources.map((source) => {
        const [program, shader] = [gl.createProgram(), this.#shader(gl.FRAGMENT_SHADER, source)];
        if (gl.isContextLost()) return { program, shader };
        gl.attachShader(program, this.cover);
        gl.attachShader(program, shader);
        gl.linkProgram(program);
        gl.deleteShader(shader);
        return { program, shader };
      });
      if (gl.isContextLost()) return "lost";
      const bad = started.find(({ program }) => !gl.getProgramParameter(program, gl.LINK_STATUS));
      if (bad) {
        const log = gl.getShaderInfoLog(bad.shader) || gl.getProgramInfoLog(bad.program);
        for (const { program } of started) gl.deleteProgram(program);
        return gl.isContextLost() ? "lost" : log || "no reason given";
      }
      for (const { program } of started) {
        gl.useProgram(program);
        for (let unit = 0; unit < 16; unit++) {
          gl.uniform1i(gl.getUniformLocation(program, `texture${unit}`), unit);
        }
        this.#programs.push({ program, params: gl.getUniformLocation(program, "params") });
      }
      return "";
    }

    forget(first = 0) {
      for (const { program } of this.#programs.splice(first)) this.gl.deleteProgram(program);
    }

    /**
     * Play a list that starts with the handle of each slot. False if the context is lost.
     * @param {number} address @param {number} length
     */
    play(address, length) {
      const words = this.heap.words(address, length);
      let at = 0;
      const list = () => {
        const start = at + 1;
        at = start + words[at];
        return words.subarray(start, at);
      };
      const handles = list();
      const slots = () => Array.from(list(), (slot) => handles[slot]);
      const follow = (/** @type {number} */ command) => {
        if (command === REPEAT) at = pywebTensorBridge.repeat(words, at, playSpan);
        if (command === COMMIT) this.#commit();
        if (command === DRAW) {
          const [program, isStaged, bands, first, count, perTexel] = list();
          const targets = slots();
          const perRow = perTexel * this.#get(targets[0]).width;
          const [top, end] = [Math.floor(first / perRow), Math.ceil((first + count) / perRow)];
          const sheets = targets.map((handle) =>
            isStaged ? this.#stage(handle, top, end) : this.#get(handle),
          );
          this.#use(program, slots(), list());
          this.#draw(sheets, top, end, bands);
        }
      };
      const playSpan = (/** @type {number} */ start, /** @type {number} */ end) => {
        for (at = start; at < end; ) follow(words[at++]);
      };
      playSpan(at, length);
      this.gl.flush();
      return !this.gl.isContextLost();
    }

    /**
     * Draw with one texture, and copy the picture to the user's canvas.
     * @param {number} program @param {number} handle @param {string} params A JSON list.
     * @param {number} width @param {number} height @param {BridgeCanvas} canvas
     */
    show(program, handle, params, width, height, canvas) {
      const { gl } = this;
      Object.assign(gl.canvas, { width, height });
      if (gl.drawingBufferWidth < width || gl.drawingBufferHeight < height) {
        return `${width} x ${height} pixels is more than this device can draw`;
      }
      const context = pywebTensorBridge.prepareCanvas(canvas, width, height);
      if (typeof context === "string") return context;
      this.#use(program, [handle], JSON.parse(params));
      gl.bindFramebuffer(gl.FRAMEBUFFER, null);
      gl.viewport(0, 0, width, height);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
      context.drawImage(gl.canvas, 0, 0);
      return "";
    }

    /** @param {number} handle */
    #get(handle) {
      return /** @type {Sheet} */ (this.#sheets.get(handle));
    }

    /** @param {number} type @param {string} source */
    #shader(type, source) {
      const shader = /** @type {WebGLShader} */ (this.gl.createShader(type));
      if (shader) {
        this.gl.shaderSource(shader, source);
        this.gl.compileShader(shader);
      }
      return shader;
    }

    /** @param {number} width @param {number} height @returns {Sheet} */
    #sheet(width, height) {
      const { gl } = this;
      const [texture, frame] = [gl.createTexture(), gl.createFramebuffer()];
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA32UI, width, height);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.bindFramebuffer(gl.FRAMEBUFFER, frame);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
      return { texture, frame, width, height };
    }

    /** @param {Sheet} sheet */
    #delete({ texture, frame }) {
      this.gl.deleteFramebuffer(frame);
      this.gl.deleteTexture(texture);
    }

    /** @param {number} top @param {number} width @param {number} rows @param {Uint32Array} words */
    #put(top, width, rows, words) {
      const { gl } = this;
      gl.texSubImage2D(
        gl.TEXTURE_2D,
        0,
        0,
        top,
        width,
        rows,
        gl.RGBA_INTEGER,
        gl.UNSIGNED_INT,
        words,
      );
    }

    /** @param {Sheet} sheet @param {number} top @param {number} end */
    #rows({ frame, width }, top, end) {
      const { gl } = this;
      const words = new Uint32Array(4 * width * (end - top));
      gl.bindFramebuffer(gl.READ_FRAMEBUFFER, frame);
      gl.readPixels(0, top, width, end - top, gl.RGBA_INTEGER, gl.UNSIGNED_INT, words);
      return words;
    }

    /** @param {number} number @param {number[]} inputs @param {Uint32List} params */
    #use(number, inputs, params) {
      const { gl } = this;
      gl.useProgram(this.#programs[number].program);
      gl.uniform4uiv(this.#programs[number].params, params);
      inputs.forEach((handle, unit) => {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_2D, this.#get(handle).texture);
      });
    }

    /** @param {Sheet[]} sheets */
    #attach(sheets) {
      const { gl } = this;
      gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.several);
      const points = Array.from({ length: MAX_TARGETS }, (_, at) => gl.COLOR_ATTACHMENT0 + at);
      points.forEach((point, at) => {
        const texture = sheets[at]?.texture ?? null;
        gl.framebufferTexture2D(gl.DRAW_FRAMEBUFFER, point, gl.TEXTURE_2D, texture, 0);
      });
      gl.drawBuffers(points);
    }

    /**
     * A long draw goes in bands, because a driver resets a GPU that stays busy for seconds.
     * @param {Sheet[]} sheets @param {number} top @param {number} end @param {number} bands
     */
    #draw(sheets, top, end, bands) {
      const { gl } = this;
      if (sheets.length > 1) this.#attach(sheets);
      else gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, sheets[0].frame);
      const step = 2 * Math.ceil((end - top) / bands / 2);
      for (let row = top; row < end; row += step) {
        if (row > top) gl.flush();
        gl.viewport(0, row, sheets[0].width, Math.min(step, end - row));
        gl.drawArrays(gl.TRIANGLES, 0, 3);
      }
      if (sheets.length > 1) this.#attach([]);
    }

    /**
     * A draw cannot read the texture that it writes, so it writes another of the same shape.
     * @param {number} handle @param {number} top @param {number} end
     */
    #stage(handle, top, end) {
      const { width, height } = this.#get(handle);
      const at = this.#spares.findIndex((s) => s.width === width && s.height === height);
      const sheet = at < 0 ? this.#sheet(width, height) : this.#spares.splice(at, 1)[0];
      this.#staged.push({ handle, sheet, top, end });
      return sheet;
    }

    /** Copy either the drawn rows or the others, whichever are fewer. */
    #commit() {
      for (const { handle, sheet, top, end } of this.#staged.splice(0)) {
        const old = this.#get(handle);
        if (2 * (end - top) < old.height) {
          this.#copy(sheet, old, top, end);
          this.#spares.push(sheet);
        } else {
          this.#copy(old, sheet, 0, top);
          this.#copy(old, sheet, end, old.height);
          this.#sheets.set(handle, sheet);
          this.#spares.push(old);
        }
      }
      let bytes = 0;
      const oldest = this.#spares.findLastIndex(({ width, height }) => {
        bytes += Math.max(width * height * TEXEL_BYTES, MAX_SPARE_BYTES / 64);
        return bytes > MAX_SPARE_BYTES;
      });
      for (const spare of this.#spares.splice(0, oldest + 1)) this.#delete(spare);
    }

    /** @param {Sheet} from @param {Sheet} to @param {number} top @param {number} end */
    #copy(from, to, top, end) {
      const { gl } = this;
      if (top === end) return;
      gl.bindFramebuffer(gl.READ_FRAMEBUFFER, from.frame);
      gl.bindTexture(gl.TEXTURE_2D, to.texture);
      gl.copyTexSubImage2D(gl.TEXTURE_2D, 0, 0, top, 0, top, from.width, end - top);
    }
  }

  pywebTensorBridge.openWebGl = (heap) => {
    if (!globalThis.OffscreenCanvas) return "there is no OffscreenCanvas here, which WebGL2 needs";
    const gl = new OffscreenCanvas(1, 1).getContext("webgl2", {
      antialias: false,
      depth: false,
      powerPreference: "high-performance",
    });
    return gl ? new GlPlayer(gl, heap) : "this browser has no WebGL2, or has blocked it";
  };
}
