// Registers the bridge as `globalThis.pywebTensorBridge`. A page whose content security policy
// forbids eval imports this before starting Python; elsewhere Python loads the scripts itself,
// which is why they are plain scripts that share a namespace, and not modules.
import "./heap.js";
import "./canvas.js";
import "./readback.js";
import "./player.js";
import "./adapter.js";
import "./wasm.js";
import "./webgl.js";
import "./stopwatch.js";
