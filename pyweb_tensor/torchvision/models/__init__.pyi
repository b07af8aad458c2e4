from pyweb_tensor.torchvision.models import resnet as resnet, vgg as vgg
from pyweb_tensor.torchvision.models.resnet import *
from pyweb_tensor.torchvision.models.vgg import *
