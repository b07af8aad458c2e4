from pyweb_tensor.torchvision.datasets import (
    cifar as cifar,
    folder as folder,
    mnist as mnist,
    vision as vision,
)
from pyweb_tensor.torchvision.datasets.cifar import CIFAR10 as CIFAR10, CIFAR100 as CIFAR100
from pyweb_tensor.torchvision.datasets.folder import (
    DatasetFolder as DatasetFolder,
    ImageFolder as ImageFolder,
)
from pyweb_tensor.torchvision.datasets.mnist import (
    KMNIST as KMNIST,
    MNIST as MNIST,
    FashionMNIST as FashionMNIST,
)
from pyweb_tensor.torchvision.datasets.vision import (
    FakeData as FakeData,
    VisionDataset as VisionDataset,
)
