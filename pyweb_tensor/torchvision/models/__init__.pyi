from pyweb_tensor.torchvision.models import resnet as resnet
from pyweb_tensor.torchvision.models.resnet import *
