from pyweb_tensor.torch._settings import (
    detect_anomaly as detect_anomaly,
    set_detect_anomaly as set_detect_anomaly,
)
from pyweb_tensor.torch.autograd import (
    function as function,
    functional as functional,
    grad_mode as grad_mode,
    graph as graph,
    profiler as profiler,
)
from pyweb_tensor.torch.autograd._checking import (
    GradcheckError as GradcheckError,
    gradcheck as gradcheck,
    gradgradcheck as gradgradcheck,
)
from pyweb_tensor.torch.autograd._gradients import (
    Variable as Variable,
    backward as backward,
    grad as grad,
)
from pyweb_tensor.torch.autograd.function import Function as Function
from pyweb_tensor.torch.autograd.grad_mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
