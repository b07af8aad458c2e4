"""The names that run on the device. `__init__.py` reads this list too."""

from typing import Any

from pyweb_tensor.scipy.ndimage._binary import (
    binary_closing as binary_closing,
    binary_dilation as binary_dilation,
    binary_erosion as binary_erosion,
    binary_fill_holes as binary_fill_holes,
    binary_opening as binary_opening,
    binary_propagation as binary_propagation,
)
from pyweb_tensor.scipy.ndimage._filters import (
    convolve as convolve,
    convolve1d as convolve1d,
    correlate as correlate,
    correlate1d as correlate1d,
    gaussian_filter as gaussian_filter,
    gaussian_filter1d as gaussian_filter1d,
    gaussian_gradient_magnitude as gaussian_gradient_magnitude,
    gaussian_laplace as gaussian_laplace,
    laplace as laplace,
    prewitt as prewitt,
    sobel as sobel,
    uniform_filter as uniform_filter,
    uniform_filter1d as uniform_filter1d,
)
from pyweb_tensor.scipy.ndimage._interpolation import (
    affine_transform as affine_transform,
    map_coordinates as map_coordinates,
    rotate as rotate,
    shift as shift,
    spline_filter as spline_filter,
    spline_filter1d as spline_filter1d,
    zoom as zoom,
)
from pyweb_tensor.scipy.ndimage._measurements import (
    center_of_mass as center_of_mass,
    find_objects as find_objects,
    maximum as maximum,
    mean as mean,
    minimum as minimum,
    standard_deviation as standard_deviation,
    sum as sum,
    sum_labels as sum_labels,
    variance as variance,
)
from pyweb_tensor.scipy.ndimage._ranks import (
    black_tophat as black_tophat,
    grey_closing as grey_closing,
    grey_dilation as grey_dilation,
    grey_erosion as grey_erosion,
    grey_opening as grey_opening,
    maximum_filter as maximum_filter,
    maximum_filter1d as maximum_filter1d,
    median_filter as median_filter,
    minimum_filter as minimum_filter,
    minimum_filter1d as minimum_filter1d,
    morphological_gradient as morphological_gradient,
    morphological_laplace as morphological_laplace,
    percentile_filter as percentile_filter,
    rank_filter as rank_filter,
    white_tophat as white_tophat,
)
from pyweb_tensor.scipy.ndimage._regions import (
    distance_transform_edt as distance_transform_edt,
    generate_binary_structure as generate_binary_structure,
    label as label,
)

def __getattr__(name: str) -> Any: ...
