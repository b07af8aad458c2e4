/** Plain WebGPU that draws a vertex buffer of (x, y, x speed, y speed). It knows no Python. */

export const PARTICLE_BYTES = 16;

const SHADER = `
struct Look { size: f32, brightness: f32 }
struct Corner { @builtin(position) at: vec4f, @location(0) offset: vec2f, @location(1) colour: vec3f }

@group(0) @binding(0) var<uniform> look: Look;

@vertex
fn place(@builtin(vertex_index) corner: u32, @location(0) particle: vec4f) -> Corner {
  let offset = vec2f(vec2u(corner & 1u, corner >> 1u)) * 2 - 1;
  let heat = smoothstep(0.22, 0.34, length(particle.zw));
  let colour = mix(vec3f(1, 0.55, 0.2), vec3f(0.25, 0.5, 1), heat);
  return Corner(vec4f(particle.xy + offset * look.size, 0, 1), offset, colour * look.brightness);
}

@fragment
fn shade(corner: Corner) -> @location(0) vec4f {
  return vec4f(corner.colour * max(1 - dot(corner.offset, corner.offset), 0), 0);
}`;

/**
 * @param {GPUDevice} device @param {HTMLCanvasElement} canvas
 * @returns {(particles: GPUBuffer) => void}
 */
export function createRenderer(device, canvas) {
  const context = /** @type {GPUCanvasContext} */ (canvas.getContext("webgpu"));
  const format = navigator.gpu.getPreferredCanvasFormat();
  context.configure({ device, format });

  const module = device.createShaderModule({ code: SHADER });
  /** @type {GPUBlendComponent} */
  const add = { srcFactor: "one", dstFactor: "one" };
  /** @type {GPUVertexAttribute[]} */
  const attributes = [{ shaderLocation: 0, offset: 0, format: "float32x4" }];
  const pipeline = device.createRenderPipeline({
    layout: "auto",
    primitive: { topology: "triangle-strip" },
    vertex: {
      module,
      buffers: [{ arrayStride: PARTICLE_BYTES, stepMode: "instance", attributes }],
    },
    fragment: { module, targets: [{ format, blend: { color: add, alpha: add } }] },
  });
  const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
  const look = device.createBuffer({ size: 8, usage });
  const bindGroup = device.createBindGroup({
    layout: pipeline.getBindGroupLayout(0),
    entries: [{ binding: 0, resource: { buffer: look } }],
  });

  return (particles) => {
    const count = particles.size / PARTICLE_BYTES;
    // More particles are smaller and fainter, so that the picture is as bright.
    const crowding = (count / 8192) ** 0.25;
    device.queue.writeBuffer(look, 0, Float32Array.of(0.008 / crowding, 0.9 / crowding ** 2));
    const encoder = device.createCommandEncoder();
    const view = context.getCurrentTexture().createView();
    const clearValue = [0.02, 0.02, 0.05, 1];
    const pass = encoder.beginRenderPass({
      colorAttachments: [{ view, clearValue, loadOp: "clear", storeOp: "store" }],
    });
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.setVertexBuffer(0, particles);
    pass.draw(4, count);
    pass.end();
    device.queue.submit([encoder.finish()]);
  };
}
