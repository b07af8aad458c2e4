from pyweb_tensor.torchvision.transforms import (
    functional as functional,
    transforms as transforms,
    v2 as v2,
)
from pyweb_tensor.torchvision.transforms.transforms import *
