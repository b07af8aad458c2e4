"""`pw.optim.lr_scheduler` itself, since programs tell a scheduler by its `__module__`."""

import sys

import pyweb_tensor.optim.lr_scheduler
from pyweb_tensor.optim.lr_scheduler import *  # noqa: F403  # For type checkers.

sys.modules[__name__] = pyweb_tensor.optim.lr_scheduler
