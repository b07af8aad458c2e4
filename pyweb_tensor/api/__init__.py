"""The public functions, one module a topic."""

# Each module's `__all__`, so that the package can import a module when one of its names is used.
CHAPTERS = {
    "aliases": "bool_ ndarray",
    "applying": "apply_along_axis piecewise",
    "basics": """
        DType DTypeError Device DeviceError DeviceLostError FormatError GradientError JitError
        KernelError OutOfMemoryError ShapeError Tensor bfloat16 bool complex64 complex128 e float16
        float32 float64 inf int8 int16 int32 int64 nan newaxis pi uint8 uint16 uint32 uint64
    """,
    "bits": "packbits unpackbits",
    "buffers": "from_gpu_buffer",
    "calculus": "diff ediff1d gradient trapezoid unwrap",
    "correlation": "average corrcoef cov",
    "creation": """
        arange array asanyarray asarray ascontiguousarray asfortranarray astype copy empty
        empty_like eye frombuffer fromiter full full_like ones ones_like tensor zeros zeros_like
    """,
    "cumulative": "cumprod cumsum cumulative_prod cumulative_sum nancumprod nancumsum",
    "datatypes": """
        can_cast finfo iinfo iscomplexobj isdtype isrealobj isscalar promote_types result_type
        set_default_dtype
    """,
    "devices": """
        default_device devices empty_cache eval init is_available set_default_device synchronize
        synchronize_async
    """,
    "editing": "delete insert repeat",
    "einsum": "einsum",
    "elementwise": """
        abs absolute add angle clip conj conjugate divide divmod fabs float_power floor_divide fmax
        fmin fmod heaviside imag maximum minimum mod multiply negative positive pow power real
        reciprocal relu remainder sign square subtract true_divide
    """,
    "fitting": "polyfit",
    "gradients": "custom_gradient enable_grad grad is_grad_enabled no_grad value_and_grad",
    "grids": "c_ fromfunction indices meshgrid mgrid ogrid r_",
    "histograms": "bincount histogram histogram2d histogram_bin_edges histogramdd",
    "images": "Picture draw from_image imshow",
    "indexing": """
        compress copyto extract fill_diagonal index_exp ix_ place put put_along_axis putmask
        ravel_multi_index s_ take take_along_axis unravel_index
    """,
    "inspection": "Profile Stats explain profile reset_peak_bytes stats",
    "integers": """
        bitwise_and bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or
        bitwise_right_shift bitwise_xor gcd invert lcm left_shift right_shift
    """,
    "interpolation": "interp",
    "joining": """
        append array_split block column_stack concat concatenate dsplit dstack hsplit hstack split
        stack unstack vsplit vstack
    """,
    "kernels": """
        atomic_add atomic_and atomic_compare_exchange atomic_exchange atomic_max atomic_min
        atomic_or atomic_xor barrier global_id grid_size kernel local_id mat4 shared_array vec2 vec3
        vec4 vectorize workgroup_id workgroup_size
    """,
    "logic": """
        allclose array_equal array_equiv equal greater greater_equal isclose iscomplex isfinite
        isinf isnan isneginf isposinf isreal less less_equal logical_and logical_not logical_or
        logical_xor not_equal
    """,
    "manipulation": """
        atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_shapes broadcast_to diagonal
        expand_dims flip fliplr flipud matrix_transpose moveaxis ndim permute_dims ravel reshape
        rollaxis rot90 shape size squeeze swapaxes transpose
    """,
    "matrices": """
        diag diag_indices diag_indices_from diagflat identity tri tril tril_indices
        tril_indices_from triu triu_indices triu_indices_from vander
    """,
    "nan_reductions": "nanargmax nanargmin nanmax nanmean nanmin nanprod nanstd nansum nanvar",
    "neural": "conv2d softmax",
    "padding": "pad resize roll tile trim_zeros",
    "polynomials": "polyadd polyder polyint polymul polysub polyval",
    "pretrained": "pipeline",
    "products": "cross dot inner kron matmul matvec outer tensordot trace vdot vecdot vecmat",
    "quantiles": "median nanmedian nanpercentile nanquantile percentile quantile",
    "ranges": "geomspace linspace logspace",
    "replaying": "jit",
    "rounding": """
        around ceil copysign fix floor frexp ldexp modf nan_to_num nextafter rint round signbit
        spacing trunc
    """,
    "saving": """
        load load_async load_checkpoint save save_async save_checkpoint save_checkpoint_async
    """,
    "searching": "argmax argmin argwhere choose count_nonzero flatnonzero nonzero select where",
    "sets": """
        intersect1d isin setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse
        unique_values
    """,
    "shaders": "Shader wgsl",
    "sharing": "may_share_memory shares_memory",
    "signals": "convolve correlate",
    "sorting": "argpartition argsort digitize lexsort partition searchsorted sort sort_complex",
    "standard": "__array_namespace_info__ from_dlpack",
    "statistical": "all amax amin any max mean min prod ptp std sum var",
    "transcendental": """
        acos acosh arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2 atanh
        cbrt cos cosh deg2rad degrees exp exp2 expm1 hypot log log1p log2 log10 logaddexp logaddexp2
        rad2deg radians sigmoid sin sinc sinh sqrt tan tanh
    """,
    "universal": "ufunc",
    "windows": "bartlett blackman hamming hanning kaiser",
}
