"""A program for PyTorch, which every host in the browser runs as it is."""

SCRIPT = (
    "import torch.nn.functional as F, torch; "
    "print(F.relu(torch.nn.Flatten(0)(torch.tensor([[-1.0, 2.0]]))), torch.__version__)"
)
PRINTED = "tensor([0., 2.]) 2.13.0"
