"""Programs for PyTorch, which every host in the browser runs as they are."""

from pathlib import Path

SCRIPT = (
    "import torch.nn.functional as F, torch; "
    "print(F.relu(torch.nn.Flatten(0)(torch.tensor([[-1.0, 2.0]]))), torch.__version__)"
)
PRINTED = "tensor([0., 2.]) 2.13.0"

BRIEF = {
    "regression": {"steps": 40},
    "classifier": {"epochs": 2, "count": 160},
    "transformer": {"steps": 6, "written": 2},
}


def example_call(name):
    """A short run of a program in examples/torch, whose last line of output is its losses."""
    source = (Path(__file__).parents[2] / f"examples/torch/{name}.py").read_text("utf-8")
    definitions, _ = source.split('if __name__ == "__main__":')
    return f"{definitions}print(main(**{BRIEF[name]}))"
