"""Optimizers and schedules, with PyTorch's names, arguments, defaults and `state_dict` keys."""

from pyweb_tensor.optim import lr_scheduler
from pyweb_tensor.optim._optimizer import SGD, Adam, AdamW, Optimizer, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
