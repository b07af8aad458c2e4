"""The libraries, and everything that one run has measured."""

from dataclasses import dataclass, field

from benchmarks.protocol import Result

OURS, CUDA, NUMPY, ORT, COPY = "ours", "cuda", "numpy", "ort", "copy"
WLLAMA = "wllama"  # A peer for decoding alone.
PEERS = ("jax", "tfjs", ORT)
# A library that is set up in another way has its name, a hyphen and the way.
COMPILED, CANVAS, AUTO, STARTUP = "ours-compiled", "ours-canvas", "ours-auto", "ours-startup"
WASM, THREADS, OUR_CPU, TFJS_WASM = "ours-wasm", "ours-threads", "ours-cpu", "tfjs-wasm"
# These use one core and no GPU, so they are timed side by side.
ONE_CORE = (NUMPY, WASM, OUR_CPU, TFJS_WASM)
TITLES = {
    OURS: "pyweb_tensor",
    COMPILED: "`torch.compile`",
    CANVAS: "Through a canvas",
    AUTO: "With no device named",
    STARTUP: "pyweb_tensor, from its import",
    WASM: '`"wasm"`',
    THREADS: '`"wasm"` on threads',
    OUR_CPU: '`"cpu"`',
    "jax": "jax-js",
    "tfjs": "TF.js",
    TFJS_WASM: "TF.js on Wasm",
    ORT: "ONNX Runtime Web",
    WLLAMA: "wllama",
    NUMPY: "Pyodide NumPy",
    CUDA: "CUDA",
    COPY: "WebGPU",
}


def family(library: str) -> str:
    return library.partition("-")[0]


@dataclass
class Run:
    """`seconds` is the time that each library spent being measured, and the whole run's."""

    small: bool
    portable: bool
    host: str
    about: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def attempts(self, library: str, task: str) -> list[Result]:
        return [r for r in self.results if r["task"] == task and r["library"] == library]

    def valid(self, library: str, task: str) -> list[Result]:
        return [result for result in self.attempts(library, task) if "problem" not in result]

    def fastest(self, library: str, task: str) -> Result | None:
        """The library's fastest variant among those that gave the right answer."""
        timed = [result for result in self.valid(library, task) if "ms" in result["figures"]]
        return min(timed, key=milliseconds, default=None)

    def best_peer(self, task: str) -> Result | None:
        results = [result for peer in PEERS for result in self.valid(peer, task)]
        return min(results, key=milliseconds, default=None)

    def figure(self, library: str, task: str, name: str = "ms") -> float | None:
        """The least among the variants that have it."""
        figures = (result["figures"] for result in self.valid(library, task))
        return min((each[name] for each in figures if name in each), default=None)

    @property
    def problems(self) -> list[Result]:
        return [result for result in self.results if "problem" in result]


def milliseconds(result: Result) -> float:
    return result["figures"]["ms"]
