# The public names. Each is imported when it is first used.

from pyweb_tensor.torch.nn import (
    attention as attention,
    common_types as common_types,
    functional as functional,
    init as init,
    modules as modules,
    parallel as parallel,
    parameter as parameter,
    utils as utils,
)
from pyweb_tensor.torch.nn.modules import *
from pyweb_tensor.torch.nn.parallel import DataParallel as DataParallel
from pyweb_tensor.torch.nn.parameter import (
    Buffer as Buffer,
    Parameter as Parameter,
    UninitializedBuffer as UninitializedBuffer,
    UninitializedParameter as UninitializedParameter,
)
