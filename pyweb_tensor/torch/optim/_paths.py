"""The modules in which PyTorch has each optimizer."""

from pyweb_tensor import optim
from pyweb_tensor.optim import _optimizer
from pyweb_tensor.torch._names import submodule

optimizer = submodule(
    __package__,
    "optimizer",
    Optimizer=optim.Optimizer,
    StateDict=_optimizer.Settings,
    required=_optimizer.required,
    register_optimizer_step_pre_hook=_optimizer.register_optimizer_step_pre_hook,
    register_optimizer_step_post_hook=_optimizer.register_optimizer_step_post_hook,
)
optimizer.ParamsT = _optimizer.Params  # For annotations, and so not in `__all__`.
adadelta = submodule(__package__, "adadelta", Adadelta=optim.Adadelta)
adagrad = submodule(__package__, "adagrad", Adagrad=optim.Adagrad)
adam = submodule(__package__, "adam", Adam=optim.Adam)
adamax = submodule(__package__, "adamax", Adamax=optim.Adamax)
adamw = submodule(__package__, "adamw", AdamW=optim.AdamW)
asgd = submodule(__package__, "asgd", ASGD=optim.ASGD)
lbfgs = submodule(__package__, "lbfgs", LBFGS=optim.LBFGS)
nadam = submodule(__package__, "nadam", NAdam=optim.NAdam)
radam = submodule(__package__, "radam", RAdam=optim.RAdam)
rmsprop = submodule(__package__, "rmsprop", RMSprop=optim.RMSprop)
rprop = submodule(__package__, "rprop", Rprop=optim.Rprop)
sgd = submodule(__package__, "sgd", SGD=optim.SGD)
