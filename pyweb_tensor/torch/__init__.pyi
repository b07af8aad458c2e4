# The public names. `name as name` is imported at first use; `*` is searched for any other name.

from math import e as e, inf as inf, nan as nan, pi as pi

from numpy import newaxis as newaxis

from pyweb_tensor._src.api.gradients import is_grad_enabled as is_grad_enabled
from pyweb_tensor._src.graph.errors import OutOfMemoryError as OutOfMemoryError
from pyweb_tensor.nn.functional import (
    adaptive_avg_pool1d as adaptive_avg_pool1d,
    avg_pool1d as avg_pool1d,
    bilinear as bilinear,
    celu as celu,
    celu_ as celu_,
    channel_shuffle as channel_shuffle,
    conv1d as conv1d,
    conv2d as conv2d,
    conv3d as conv3d,
    conv_tbc as conv_tbc,
    conv_transpose1d as conv_transpose1d,
    conv_transpose2d as conv_transpose2d,
    conv_transpose3d as conv_transpose3d,
    cosine_similarity as cosine_similarity,
    hardshrink as hardshrink,
    max_pool1d as max_pool1d,
    max_pool1d_with_indices as max_pool1d_with_indices,
    max_pool2d as max_pool2d,
    max_pool3d as max_pool3d,
    native_channel_shuffle as native_channel_shuffle,
    pairwise_distance as pairwise_distance,
    pdist as pdist,
    pixel_shuffle as pixel_shuffle,
    pixel_unshuffle as pixel_unshuffle,
    prelu as prelu,
    rms_norm as rms_norm,
    rrelu as rrelu,
    rrelu_ as rrelu_,
    selu as selu,
    selu_ as selu_,
    threshold as threshold,
    threshold_ as threshold_,
)
from pyweb_tensor.torch import (
    _dynamo as _dynamo,
    accelerator as accelerator,
    amp as amp,
    autograd as autograd,
    backends as backends,
    compiler as compiler,
    cuda as cuda,
    distributed as distributed,
    distributions as distributions,
    fft as fft,
    func as func,
    fx as fx,
    hub as hub,
    jit as jit,
    library as library,
    linalg as linalg,
    multiprocessing as multiprocessing,
    nn as nn,
    optim as optim,
    random as random,
    return_types as return_types,
    serialization as serialization,
    sparse as sparse,
    special as special,
    testing as testing,
    utils as utils,
)
from pyweb_tensor.torch._absent import (
    mps as mps,
    mtia as mtia,
    onnx as onnx,
    overrides as overrides,
    profiler as profiler,
    types as types,
    xpu as xpu,
)
from pyweb_tensor.torch._base import Size as Size
from pyweb_tensor.torch._control import cond as cond, while_loop as while_loop
from pyweb_tensor.torch._conversions import (
    as_tensor as as_tensor,
    asarray as asarray,
    from_dlpack as from_dlpack,
    from_file as from_file,
    from_numpy as from_numpy,
    frombuffer as frombuffer,
    is_storage as is_storage,
    is_tensor as is_tensor,
    tensor as tensor,
    typename as typename,
)
from pyweb_tensor.torch._creation import *
from pyweb_tensor.torch._devices import (
    device as device,
    get_default_device as get_default_device,
    set_default_device as set_default_device,
)
from pyweb_tensor.torch._dtypes import (
    bfloat16 as bfloat16,
    bool as bool,
    can_cast as can_cast,
    cdouble as cdouble,
    cfloat as cfloat,
    channels_last as channels_last,
    channels_last_3d as channels_last_3d,
    complex64 as complex64,
    complex128 as complex128,
    contiguous_format as contiguous_format,
    double as double,
    dtype as dtype,
    finfo as finfo,
    float as float,
    float8_e4m3fn as float8_e4m3fn,
    float8_e5m2 as float8_e5m2,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    half as half,
    iinfo as iinfo,
    int as int,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    layout as layout,
    legacy_contiguous_format as legacy_contiguous_format,
    long as long,
    memory_format as memory_format,
    preserve_format as preserve_format,
    promote_types as promote_types,
    set_default_dtype as set_default_dtype,
    short as short,
    sparse_coo as sparse_coo,
    strided as strided,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from pyweb_tensor.torch._installing import (
    __version__ as __version__,
    install as install,
    torch_version as torch_version,
    version as version,
)
from pyweb_tensor.torch._layers import (
    adaptive_max_pool1d as adaptive_max_pool1d,
    affine_grid_generator as affine_grid_generator,
    alpha_dropout as alpha_dropout,
    alpha_dropout_ as alpha_dropout_,
    batch_norm as batch_norm,
    batch_norm_update_stats as batch_norm_update_stats,
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    convolution as convolution,
    cosine_embedding_loss as cosine_embedding_loss,
    ctc_loss as ctc_loss,
    dropout as dropout,
    dropout_ as dropout_,
    embedding as embedding,
    embedding_renorm_ as embedding_renorm_,
    feature_alpha_dropout as feature_alpha_dropout,
    feature_alpha_dropout_ as feature_alpha_dropout_,
    feature_dropout as feature_dropout,
    feature_dropout_ as feature_dropout_,
    grid_sampler as grid_sampler,
    grid_sampler_2d as grid_sampler_2d,
    grid_sampler_3d as grid_sampler_3d,
    group_norm as group_norm,
    hinge_embedding_loss as hinge_embedding_loss,
    instance_norm as instance_norm,
    kl_div as kl_div,
    layer_norm as layer_norm,
    margin_ranking_loss as margin_ranking_loss,
    native_batch_norm as native_batch_norm,
    native_dropout as native_dropout,
    native_group_norm as native_group_norm,
    native_layer_norm as native_layer_norm,
    poisson_nll_loss as poisson_nll_loss,
    triplet_margin_loss as triplet_margin_loss,
)
from pyweb_tensor.torch._matrices import *
from pyweb_tensor.torch._numbers import (
    sym_constrain_range as sym_constrain_range,
    sym_constrain_range_for_size as sym_constrain_range_for_size,
    sym_float as sym_float,
    sym_int as sym_int,
    sym_ite as sym_ite,
    sym_max as sym_max,
    sym_min as sym_min,
    sym_not as sym_not,
    sym_sqrt as sym_sqrt,
    sym_sum as sym_sum,
)
from pyweb_tensor.torch._ops.indexing import *
from pyweb_tensor.torch._ops.joining import *
from pyweb_tensor.torch._ops.pointwise import *
from pyweb_tensor.torch._ops.products import *
from pyweb_tensor.torch._ops.promotion import *
from pyweb_tensor.torch._ops.reductions import *
from pyweb_tensor.torch._ops.shapes import *
from pyweb_tensor.torch._ops.sorting import *
from pyweb_tensor.torch._ops.spectral import *
from pyweb_tensor.torch._printing import set_printoptions as set_printoptions
from pyweb_tensor.torch._private import (
    _C as _C,
    _assert_async as _assert_async,
    _higher_order_ops as _higher_order_ops,
    _softmax_backward_data as _softmax_backward_data,
)
from pyweb_tensor.torch._recurrent import (
    gru as gru,
    gru_cell as gru_cell,
    lstm as lstm,
    lstm_cell as lstm_cell,
    rnn_relu as rnn_relu,
    rnn_relu_cell as rnn_relu_cell,
    rnn_tanh as rnn_tanh,
    rnn_tanh_cell as rnn_tanh_cell,
)
from pyweb_tensor.torch._sampling import (
    bernoulli as bernoulli,
    binomial as binomial,
    multinomial as multinomial,
    normal as normal,
    poisson as poisson,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
)
from pyweb_tensor.torch._segments import segment_reduce as segment_reduce
from pyweb_tensor.torch._settings import (
    _assert as _assert,
    _check as _check,
    _check_tensor_all as _check_tensor_all,
    _check_tensor_all_with as _check_tensor_all_with,
    _check_with as _check_with,
    are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    get_deterministic_debug_mode as get_deterministic_debug_mode,
    get_float32_matmul_precision as get_float32_matmul_precision,
    get_num_interop_threads as get_num_interop_threads,
    get_num_threads as get_num_threads,
    is_anomaly_enabled as is_anomaly_enabled,
    is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,
    is_warn_always_enabled as is_warn_always_enabled,
    set_anomaly_enabled as set_anomaly_enabled,
    set_default_tensor_type as set_default_tensor_type,
    set_deterministic_debug_mode as set_deterministic_debug_mode,
    set_float32_matmul_precision as set_float32_matmul_precision,
    set_flush_denormal as set_flush_denormal,
    set_num_interop_threads as set_num_interop_threads,
    set_num_threads as set_num_threads,
    set_warn_always as set_warn_always,
    use_deterministic_algorithms as use_deterministic_algorithms,
)
from pyweb_tensor.torch._storages import (
    TypedStorage as TypedStorage,
    UntypedStorage as UntypedStorage,
)
from pyweb_tensor.torch._tensors import (
    BFloat16Tensor as BFloat16Tensor,
    BoolTensor as BoolTensor,
    ByteTensor as ByteTensor,
    CharTensor as CharTensor,
    DoubleTensor as DoubleTensor,
    FloatTensor as FloatTensor,
    HalfTensor as HalfTensor,
    IntTensor as IntTensor,
    LongTensor as LongTensor,
    ShortTensor as ShortTensor,
    Tensor as Tensor,
)
from pyweb_tensor.torch.accelerator import cpu as cpu, get_device_module as get_device_module
from pyweb_tensor.torch.amp import (
    GradScaler as GradScaler,
    autocast as autocast,
    get_autocast_cpu_dtype as get_autocast_cpu_dtype,
    get_autocast_dtype as get_autocast_dtype,
    get_autocast_gpu_dtype as get_autocast_gpu_dtype,
    is_autocast_cache_enabled as is_autocast_cache_enabled,
    is_autocast_cpu_enabled as is_autocast_cpu_enabled,
    is_autocast_enabled as is_autocast_enabled,
)
from pyweb_tensor.torch.autograd.grad_mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from pyweb_tensor.torch.compiler import compile as compile
from pyweb_tensor.torch.cuda import (
    Event as Event,
    Stream as Stream,
)
from pyweb_tensor.torch.func import (
    vmap as vmap,
)
from pyweb_tensor.torch.library import (
    ops as ops,
)
from pyweb_tensor.torch.random import (
    Generator as Generator,
    default_generator as default_generator,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    seed as seed,
    set_rng_state as set_rng_state,
)
from pyweb_tensor.torch.serialization import load as load, save as save
from pyweb_tensor.torch.sparse import (
    dsmm as dsmm,
    native_norm as native_norm,
    saddmm as saddmm,
    smm as smm,
    sparse_coo_tensor as sparse_coo_tensor,
    spmm as spmm,
    sspaddmm as sspaddmm,
)
