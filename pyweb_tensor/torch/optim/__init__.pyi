from pyweb_tensor.optim import *
from pyweb_tensor.torch.optim import lr_scheduler as lr_scheduler, swa_utils as swa_utils
from pyweb_tensor.torch.optim._paths import (
    adadelta as adadelta,
    adagrad as adagrad,
    adam as adam,
    adamax as adamax,
    adamw as adamw,
    asgd as asgd,
    lbfgs as lbfgs,
    nadam as nadam,
    optimizer as optimizer,
    radam as radam,
    rmsprop as rmsprop,
    rprop as rprop,
    sgd as sgd,
)
