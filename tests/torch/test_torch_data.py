import importlib
import random
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from support.pytorch import agree, ours

import pyweb_tensor as pw

Pair = namedtuple("Pair", "left right")
VALUES = np.random.default_rng(0).normal(size=(23, 2, 3)).astype("f4")


def table(torch):
    return torch.utils.data.TensorDataset(torch.tensor(VALUES), torch.arange(23))


def made_by(torch, sample, count=23):
    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return count

        def __getitem__(self, at):
            return sample(at)

    return Samples()


def own(torch):
    return torch.Generator().manual_seed(5)


SETTINGS = [
    lambda t, d: {"batch_size": 5, "shuffle": True},
    lambda t, d: {"batch_size": 5, "shuffle": True, "generator": own(t), "drop_last": True},
    lambda t, d: {"batch_size": None, "sampler": [3, 1]},
    lambda t, d: {"batch_sampler": [[1, 2], [0]], "collate_fn": len},
    lambda t, d: {"batch_size": 9, "sampler": d.RandomSampler(range(23), True, 40)},
    lambda t, d: {"batch_size": 9, "sampler": d.RandomSampler(range(23), False, 30, own(t))},
    lambda t, d: {"batch_size": 2, "sampler": d.SubsetRandomSampler([9, 4, 7])},
    lambda t, d: {"batch_size": 2, "sampler": d.SubsetRandomSampler(t.tensor([9, 4, 7]))},
    lambda t, d: {"batch_size": 4, "sampler": d.WeightedRandomSampler([1, 5, 0, 2], 9)},
    lambda t, d: {"batch_size": 4, "sampler": d.WeightedRandomSampler([1, 5, 3, 2], 3, False)},
    lambda t, d: {"batch_size": 4, "sampler": d.DistributedSampler(range(23), 3, 2)},
    lambda t, d: {"sampler": d.DistributedSampler(range(23), 5, 1, False, drop_last=True)},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_seed_gives_pytorchs_order(settings):
    def program(torch):
        torch.manual_seed(1)
        loader = torch.utils.data.DataLoader(table(torch), **settings(torch, torch.utils.data))
        return len(loader), loader.batch_size, list(loader), list(loader), torch.rand(2)

    agree(program)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_what_pytorchs_processes_do(persistent):
    def program(torch):
        def sample(at):
            worker = torch.utils.data.get_worker_info()
            return at, worker.id, torch.rand(1), np.random.rand(), random.random()

        torch.manual_seed(1), np.random.seed(1)
        settings = {"num_workers": 2, "persistent_workers": persistent}
        loader = torch.utils.data.DataLoader(made_by(torch, sample), 4, True, **settings)
        batches = [(batch, torch.rand(1)) for _ in range(2) for batch in loader]
        return batches, np.random.rand(), torch.utils.data.get_worker_info()

    agree(program)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("workers", [0, 2])
def test_streams(workers):
    def program(torch):
        data = torch.utils.data

        class Stream(data.IterableDataset):
            items = range(9)

            def __iter__(self):
                return iter(self.items)

            def __len__(self):
                return 9

        def share(number):
            data.get_worker_info().dataset.items = range(7) if number else range(7, 9)

        loader = data.DataLoader(Stream(), 2, num_workers=workers, worker_init_fn=share)
        chain = data.DataLoader(Stream() + Stream(), 4, drop_last=True)
        return len(loader), list(loader), len(chain), list(chain)

    agree(program)


def test_joined_and_split_datasets():
    def program(torch):
        data = torch.utils.data

        class Doubled(data.Subset):
            def __getitem__(self, at):
                return 2 * super().__getitem__(at)[0]

            def __getitems__(self, indices):
                return [self[at] for at in indices]

        torch.manual_seed(2)
        first, second = data.random_split(table(torch), [0.7, 0.3])
        sets = [
            first + second,
            data.Subset(first, torch.tensor([3, 0, -1])),
            Doubled(second, [1, 0]),
            data.StackDataset(x=second, at=range(6)),
            data.random_split(range(9), [4, 5], own(torch))[1],
        ]
        return [(each[-1], list(data.DataLoader(each, 4))) for each in sets]

    agree(program)


def test_collation_keeps_the_structure():
    def program(torch):
        def sample(at):
            parts = OrderedDict(name=f"n{at}", pair=Pair(np.float32(at), [True, at / 2]))
            return parts, VALUES[at], torch.tensor(at), torch.ones(2, dtype=torch.bfloat16) * at

        batch = torch.utils.data.default_collate([*map(sample, range(3))])
        converted = torch.utils.data.default_convert(sample(1))
        return batch, type(batch[0]), type(batch[0]["pair"]), converted

    agree(program)


SAMPLES = {
    "rows": lambda t, x, at: x[at],
    "windows": lambda t, x, at: x.view(-1)[at : at + 9],
    "transposed rows": lambda t, x, at: x[at].T,
    "scaled rows": lambda t, x, at: (x[at] / 255 - x[0, 0]).double(),
    "arrays": lambda t, x, at: t.tensor(VALUES[at]),
    "converted arrays": lambda t, x, at: (t.from_numpy(VALUES[at]).half() * at).T.unsqueeze(0),
    "numbers": lambda t, x, at: t.tensor(at).float(),
    "filled": lambda t, x, at: t.full((2,), at),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_batch_costs_the_same_whatever_its_size(name):
    def loader(torch, size):
        x = torch.tensor(VALUES) + 0
        x.sum().item()
        samples = made_by(torch, lambda at: SAMPLES[name](torch, x, at))
        return torch.utils.data.DataLoader(samples, size)

    agree(lambda torch: list(loader(torch, 5)), 1e-3)
    batch = next(iter(loader(ours, 20)))
    plan, before = str(pw.explain(batch + 1)), pw.stats()
    pw.eval(batch)
    assert plan.count("bytes, input") <= 3
    assert pw.stats().dispatches - before.dispatches <= 2
    assert pw.stats().readbacks == before.readbacks


def test_gradients_flow_through_a_batch():
    def program(torch):
        x = torch.tensor(VALUES, requires_grad=True)
        for samples in (torch.utils.data.TensorDataset(x), made_by(torch, lambda at: [x[at] * at])):
            next(iter(torch.utils.data.DataLoader(samples, 3)))[0].sum().backward()
        return x.grad

    agree(program)


def test_bad_arguments_and_samples():
    data = ours.utils.data
    for settings in [
        {"batch_size": 0},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"persistent_workers": True},
    ]:
        with pytest.raises(ValueError, match=next(iter(settings))):
            data.DataLoader([1], **settings)
    with pytest.raises(ValueError, match="batch_size cannot be set"):
        data.DataLoader([1]).batch_size = 2
    with pytest.raises(RuntimeError, match=r"sample 1 has \[3\]"):
        data.default_collate([ours.ones(2), ours.ones(3)])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


@pytest.mark.parametrize(
    "path",
    [
        "dataloader.default_collate",
        "dataset.Subset",
        "sampler.Sampler",
        "distributed.DistributedSampler",
        "_utils.collate.default_collate",
    ],
)
def test_module_paths(path):
    module, _, name = path.rpartition(".")
    found = importlib.import_module(f"pyweb_tensor.torch.utils.data.{module}")
    assert getattr(found, name) is getattr(ours.utils.data, name)
