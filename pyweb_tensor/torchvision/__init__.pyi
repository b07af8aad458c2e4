from pyweb_tensor.torchvision import (
    datasets as datasets,
    io as io,
    models as models,
    ops as ops,
    transforms as transforms,
    utils as utils,
)

__version__: str
