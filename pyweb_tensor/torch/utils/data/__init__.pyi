from pyweb_tensor.torch.utils.data import (
    _utils as _utils,
    dataloader as dataloader,
    dataset as dataset,
    sampler as sampler,
)
from pyweb_tensor.torch.utils.data._utils.collate import (
    default_collate as default_collate,
    default_convert as default_convert,
)
from pyweb_tensor.torch.utils.data._utils.worker import get_worker_info as get_worker_info
from pyweb_tensor.torch.utils.data.dataloader import DataLoader as DataLoader
from pyweb_tensor.torch.utils.data.dataset import (
    ChainDataset as ChainDataset,
    ConcatDataset as ConcatDataset,
    Dataset as Dataset,
    IterableDataset as IterableDataset,
    StackDataset as StackDataset,
    Subset as Subset,
    TensorDataset as TensorDataset,
    random_split as random_split,
)
from pyweb_tensor.torch.utils.data.sampler import (
    BatchSampler as BatchSampler,
    DistributedSampler as DistributedSampler,
    RandomSampler as RandomSampler,
    Sampler as Sampler,
    SequentialSampler as SequentialSampler,
    SubsetRandomSampler as SubsetRandomSampler,
    WeightedRandomSampler as WeightedRandomSampler,
    distributed as distributed,
)
