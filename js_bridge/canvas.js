// Canvases: showing pixels, taking them from images, and reading GPU memory without waiting.
{
  const TILE_WIDTH = 1024;
  const TILE_BYTES = 4 * TILE_WIDTH * 4095; // With the mark's row, an image is 4096 high.
  const ROW_ALIGNMENT = 64; // Pixels: the rows of a texture copy are multiples of 256 bytes.
  // Safari waits 500 ms for a busy GPU and then gives a blank image. A lost device gives one at once.
  const BUSY_MS = 400;
  const DEADLINE_MS = 600_000;
  const ATTEMPTS = 4; // At one image, since another page may keep the GPU busy again.
  const MARK = 0x80; // In each channel of a pixel that tells an image from a blank.

  /** @typedef {"all" | "colours" | "alpha"} Channels Those of an image that have to be exact. */

  /** @param {{ width: number, height: number }} canvas @param {number} width @param {number} height */
  const resize = (canvas, width, height) => {
    if (canvas.width !== width) canvas.width = width;
    if (canvas.height !== height) canvas.height = height;
  };

  /**
   * The user's canvas, cleared and at this size, or what is wrong with it.
   * @param {BridgeCanvas} canvas @param {number} width @param {number} height
   */
  const prepare = (canvas, width, height) => {
    if (typeof canvas?.getContext !== "function") {
      return `expected a canvas or an OffscreenCanvas, got ${canvas}`;
    }
    let context;
    try {
      context = /** @type {CanvasRenderingContext2D | null} */ (canvas.getContext("2d"));
    } catch {
      return "the canvas has been handed to a worker or an OffscreenCanvas; draw on that one";
    }
    if (!context) return "the canvas already has a context that is not 2d; pass a fresh canvas";
    resize(canvas, width, height);
    context.clearRect(0, 0, width, height);
    return context;
  };

  /** In pixels. Zero for a video that knows its size but has no frame yet. @param {any} source */
  const sizeOf = (source) => {
    if (source.readyState < source.HAVE_CURRENT_DATA) return [0, 0];
    return [
      source.naturalWidth ?? source.videoWidth ?? source.displayWidth ?? source.width,
      source.naturalHeight ?? source.videoHeight ?? source.displayHeight ?? source.height,
    ];
  };

  /** A canvas that shows the bytes of a GPU buffer. */
  class Surface {
    /** @param {GPUDevice} device @param {GPUCanvasAlphaMode} alphaMode */
    constructor(device, alphaMode) {
      this.device = device;
      this.canvas = new OffscreenCanvas(1, 1);
      this.context = /** @type {GPUCanvasContext} */ (this.canvas.getContext("webgpu"));
      const usage = GPUTextureUsage.COPY_DST;
      /** @type {GPUCanvasConfiguration} */
      this.configuration = { device, format: "rgba8unorm", usage, alphaMode };
    }

    /**
     * @param {GPUBuffer} buffer @param {number} offset
     * @param {number} width @param {number} height @param {number} pitch
     * @param {GPUBuffer} [mark] Its first pixel starts one more row.
     */
    show(buffer, offset, width, height, pitch, mark) {
      resize(this.canvas, width, mark ? height + 1 : height);
      // Firefox forgets the configuration when an image is taken.
      if (!this.context.getConfiguration?.()) this.context.configure(this.configuration);
      const encoder = this.device.createCommandEncoder();
      const texture = this.context.getCurrentTexture();
      const source = { buffer, offset, bytesPerRow: 4 * pitch };
      encoder.copyBufferToTexture(source, { texture }, [width, height]);
      if (mark)
        encoder.copyBufferToTexture({ buffer: mark }, { texture, origin: [0, height] }, [1]);
      this.device.queue.submit([encoder.finish()]);
      // Taking the image also ends the frame, so the next call starts from a cleared texture.
      return this.canvas.transferToImageBitmap();
    }
  }

  /** Takes an image's pixels through WebGL2, which can leave all four channels as they are. */
  class GlPixels {
    /** @param {WebGL2RenderingContext} gl */
    constructor(gl) {
      this.gl = gl;
      this.texture = gl.createTexture();
      gl.bindTexture(gl.TEXTURE_2D, this.texture);
      gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.texture, 0);
      gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true);
      gl.pixelStorei(gl.UNPACK_COLORSPACE_CONVERSION_WEBGL, gl.NONE);
    }

    /** @param {ImageBitmap} image */
    of(image) {
      const { gl } = this;
      const pixels = new Uint8Array(4 * image.width * image.height);
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE, image);
      gl.readPixels(0, 0, image.width, image.height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
      return pixels;
    }
  }

  pywebTensorBridge.Screen = class {
    /** @type {GlPixels | null | undefined} Null once it is known to be of no use. */
    #gl;
    /** @type {Partial<Record<GPUCanvasAlphaMode, Surface>>} */
    #surfaces = {};
    /** @type {OffscreenCanvasRenderingContext2D | null} */
    #scratch = null;

    /** @param {GPUDevice} device */
    constructor(device) {
      this.device = device;
      const usage = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
      this.mark = device.createBuffer({ size: 4 * ROW_ALIGNMENT, usage });
      device.queue.writeBuffer(this.mark, 0, new Uint8Array(4).fill(MARK));
    }

    /** @param {GPUCanvasAlphaMode} alphaMode */
    #surface(alphaMode) {
      this.#surfaces[alphaMode] ??= new Surface(this.device, alphaMode);
      return this.#surfaces[alphaMode];
    }

    /** Read through a 2d context from now on. False if reads did that already. */
    giveUpWebGl() {
      const gl = this.#gl?.gl;
      gl?.getExtension("WEBGL_lose_context")?.loseContext();
      this.#gl = null;
      return Boolean(gl);
    }

    /**
     * Copy a buffer's first `size` bytes at once. The buffer has room for them rounded up to 4 KiB.
     * A 2d context takes two images: an opaque one for exact colours, and another for exact alpha.
     * @param {GPUBuffer} source @param {Uint8Array} out @param {number} size
     * @returns {BridgeImageOutcome}
     */
    read(source, out, size) {
      if (this.#gl === undefined) {
        const gl = new OffscreenCanvas(1, 1).getContext("webgl2", { antialias: false });
        this.#gl = gl && new GlPixels(gl);
      }
      for (let start = 0; start < size; start += TILE_BYTES) {
        const length = Math.min(TILE_BYTES, size - start);
        const width = Math.min(TILE_WIDTH, Math.ceil(length / 4 / ROW_ALIGNMENT) * ROW_ALIGNMENT);
        const height = Math.ceil(length / 4 / width);
        const first = this.#pixels(this.#gl ? "all" : "colours", source, start, width, height);
        if (typeof first === "string") return first;
        out.set(first.subarray(0, length), start);
        if (this.#gl) continue;
        const alpha = this.#pixels("alpha", source, start, width, height);
        if (typeof alpha === "string") return alpha;
        for (let at = 3; at < length; at += 4) out[start + at] = alpha[at];
      }
      return "done";
    }

    /**
     * An image's pixels once the GPU has time for it, or why there are none.
     * @param {[Channels, GPUBuffer, number, number, number]} image As for `#snapshot`.
     */
    #pixels(...image) {
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        const pixels = this.#snapshot(...image);
        if (pixels) return pixels;
        const outcome = this.#waitForGpu();
        if (outcome !== "done") return outcome;
      }
      return "blank";
    }

    /** @returns {BridgeImageOutcome} */
    #waitForGpu() {
      const deadline = performance.now() + DEADLINE_MS;
      while (performance.now() < deadline) {
        const start = performance.now();
        if (this.#snapshot("colours", this.mark, 0, ROW_ALIGNMENT, 1)) return "done";
        if (performance.now() - start < BUSY_MS) return "blank";
      }
      return "stuck";
    }

    /**
     * An image's pixels, or null if the browser gave a blank or no image.
     * @param {Channels} channels @param {GPUBuffer} source @param {number} offset
     * @param {number} width @param {number} height
     */
    #snapshot(channels, source, offset, width, height) {
      try {
        const surface = this.#surface(channels === "colours" ? "opaque" : "premultiplied");
        const image = surface.show(source, offset, width, height, width, this.mark);
        const pixels =
          this.#gl && channels === "all" ? this.#gl.of(image) : this.#drawn(image, channels);
        image.close();
        return pixels[4 * width * height + (channels === "colours" ? 0 : 3)] === MARK
          ? pixels
          : null;
      } catch {
        return null;
      }
    }

    /** @param {ImageBitmap} image @param {Channels} channels */
    #drawn(image, channels) {
      const { width, height } = image;
      this.#scratch ??= /** @type {OffscreenCanvasRenderingContext2D} */ (
        new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })
      );
      resize(this.#scratch.canvas, width, height);
      this.#scratch.globalCompositeOperation = "source-over";
      this.#scratch.fillRect(0, 0, width, height);
      // Alpha is put on black, since Firefox lets a colour that is above its alpha spill into that.
      if (channels === "alpha") this.#scratch.globalCompositeOperation = "destination-in";
      this.#scratch.drawImage(image, 0, 0);
      return this.#scratch.getImageData(0, 0, width, height).data;
    }

    /**
     * A texture with a video's present frame. There is none for other images, which are rarely on
     * the GPU already, nor where the browser's WebGPU refuses the video.
     * @param {any} source
     */
    capture(source) {
      const size = sizeOf(source);
      const fits = size.every((side) => side && side <= this.device.limits.maxTextureDimension2D);
      if (!fits || !(source.videoWidth ?? source.displayWidth)) return undefined;
      const { COPY_SRC, COPY_DST, RENDER_ATTACHMENT } = GPUTextureUsage;
      const usage = COPY_SRC | COPY_DST | RENDER_ATTACHMENT;
      const texture = this.device.createTexture({ size, usage, format: "rgba8unorm" });
      try {
        this.device.queue.copyExternalImageToTexture({ source }, { texture }, size);
        return texture;
      } catch {
        texture.destroy();
        return undefined;
      }
    }

    /**
     * Going through a 2d context leaves the user's canvas free of any one device.
     * @param {GPUBuffer} source @param {number} width @param {number} height
     * @param {number} pitch @param {BridgeCanvas} canvas
     */
    draw(source, width, height, pitch, canvas) {
      const limit = this.device.limits.maxTextureDimension2D;
      if (Math.max(width, height) > limit) {
        return `${width} x ${height} pixels is past this device's limit of ${limit} a side`;
      }
      const context = prepare(canvas, width, height);
      if (typeof context === "string") return context;
      const show = () => this.#surface("premultiplied").show(source, 0, width, height, pitch);
      const start = performance.now();
      let image = show();
      if (performance.now() - start >= BUSY_MS && this.#waitForGpu() === "done") {
        image.close();
        image = show();
      }
      context.drawImage(image, 0, 0);
      image.close();
      return "";
    }
  };

  pywebTensorBridge.prepareCanvas = prepare;

  pywebTensorBridge.putPixels = (heap, address, width, height, pitch, canvas) => {
    const context = prepare(canvas, width, height);
    if (typeof context === "string") return context;
    const pixels = new Uint8ClampedArray(heap.bytes(address, 4 * pitch * height));
    for (let at = 0; at < pixels.length; at += 4) {
      const scale = 255 / pixels[at + 3]; // ImageData is not premultiplied.
      for (let channel = at; channel < at + 3; channel++) pixels[channel] *= scale;
    }
    context.putImageData(new ImageData(pixels, pitch, height), 0, 0);
    return "";
  };

  pywebTensorBridge.imageData = (/** @type {any} */ source) => {
    if (source instanceof ImageData) return source;
    const [width, height] = sizeOf(source);
    if (!width || !height) {
      return `${source} has no pixels; pass an image that has finished loading, or a canvas`;
    }
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
      new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true })
    );
    try {
      context.drawImage(source, 0, 0);
      return context.getImageData(0, 0, width, height);
    } catch (error) {
      return `cannot read the pixels of ${source}: ${error}`;
    }
  };
}
