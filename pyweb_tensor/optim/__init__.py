"""Optimizers and schedules, with PyTorch's names, arguments, defaults and `state_dict` keys."""

from pyweb_tensor.optim import lr_scheduler
from pyweb_tensor.optim._algorithms import SGD, Adam, AdamW, RMSprop
from pyweb_tensor.optim._optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
