"""Optimizers and schedules, with PyTorch's names, arguments, defaults and `state_dict` keys."""

from pyweb_tensor.optim import lr_scheduler
from pyweb_tensor.optim._elementwise import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
)
from pyweb_tensor.optim._lbfgs import LBFGS
from pyweb_tensor.optim._matrices import Adafactor, Muon
from pyweb_tensor.optim._optimizer import Optimizer

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]
