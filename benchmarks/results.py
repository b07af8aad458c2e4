"""Everything that one run has measured."""

from dataclasses import dataclass, field

from benchmarks.protocol import Result

OURS = "ours"
CUDA = "cuda"
NUMPY = "numpy"
PEERS = ("jax", "tfjs", "ort")
# How the problem of a peer that ran past its time limit begins. It does not fail the run.
SLOW = "slow"
TITLES = {
    OURS: "pyweb_tensor",
    "jax": "jax-js",
    "tfjs": "TF.js",
    "ort": "ONNX Runtime Web",
    NUMPY: "Pyodide NumPy",
    CUDA: "CUDA",
    "copy": "WebGPU",
    "startup": "pyweb_tensor",
}


@dataclass
class Run:
    small: bool
    portable: bool
    host: str
    libraries: list[str]
    about: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def attempts(self, library: str, task: str) -> list[Result]:
        return [r for r in self.results if r["library"] == library and r["task"] == task]

    def valid(self, library: str, task: str) -> list[Result]:
        return [result for result in self.attempts(library, task) if "problem" not in result]

    def fastest(self, library: str, task: str) -> Result | None:
        """The library's fastest variant among those that gave the right answer."""
        return min(self.valid(library, task), key=milliseconds, default=None)

    def best_peer(self, task: str) -> Result | None:
        results = [result for peer in PEERS for result in self.valid(peer, task)]
        return min(results, key=milliseconds, default=None)

    @property
    def problems(self) -> list[Result]:
        return [r for r in self.results if not r.get("problem", SLOW).startswith(SLOW)]


def milliseconds(result: Result) -> float:
    return result["figures"]["ms"]
