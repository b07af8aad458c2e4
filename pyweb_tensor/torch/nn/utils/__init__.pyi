# The public names. Each is imported when it is first used.

from pyweb_tensor.torch.func import functional_call as functional_call
from pyweb_tensor.torch.nn.utils import (
    parametrizations as parametrizations,
    parametrize as parametrize,
    rnn as rnn,
)
from pyweb_tensor.torch.nn.utils._norms import (
    SpectralNorm as SpectralNorm,
    WeightNorm as WeightNorm,
    remove_spectral_norm as remove_spectral_norm,
    remove_weight_norm as remove_weight_norm,
    spectral_norm as spectral_norm,
    weight_norm as weight_norm,
)
from pyweb_tensor.torch.nn.utils._parameters import (
    clip_grad_norm as clip_grad_norm,
    clip_grad_norm_ as clip_grad_norm_,
    clip_grad_value_ as clip_grad_value_,
    clip_grads_with_norm_ as clip_grads_with_norm_,
    convert_conv2d_weight_memory_format as convert_conv2d_weight_memory_format,
    convert_conv3d_weight_memory_format as convert_conv3d_weight_memory_format,
    fuse_conv_bn_eval as fuse_conv_bn_eval,
    fuse_conv_bn_weights as fuse_conv_bn_weights,
    fuse_linear_bn_eval as fuse_linear_bn_eval,
    fuse_linear_bn_weights as fuse_linear_bn_weights,
    get_total_norm as get_total_norm,
    parameters_to_vector as parameters_to_vector,
    skip_init as skip_init,
    vector_to_parameters as vector_to_parameters,
)
