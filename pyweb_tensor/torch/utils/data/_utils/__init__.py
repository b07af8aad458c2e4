"""What a loader is made of, under the paths from which programs import it."""

from pyweb_tensor.torch.utils.data._utils import collate, worker

__all__ = ["collate", "worker"]
