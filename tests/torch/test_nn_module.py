"""`Module`'s protocol, containers and lazy layers, as libraries use them, beside PyTorch's."""

import copy
import importlib
import pickle
from collections import OrderedDict

import pytest
from support.pytorch import assert_alike, ours, outcome, real, run_installed, same

import pyweb_tensor as pw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def small(nn):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))


def test_every_member_of_pytorchs_module_is_here():
    inner = {"_get_backward_hooks", "_get_backward_pre_hooks", "_maybe_warn_non_full_backward_hook"}
    inner |= {"_slow_forward", "_wrapped_call_impl", "_replicate_for_data_parallel"}
    missing = set(dir(real.nn.Module())) - set(dir(ours.nn.Module()))
    assert missing == inner | {"T_destination", "ipu", "mtia", "xpu"}


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Module", ()),
        ("Sequential", ()),
        ("ReLU", ()),
        ("MSELoss", ()),
        ("Conv2d", (1, 1, 1)),
        ("BatchNorm2d", (1,)),
        ("LSTM", (1, 1)),
        ("MultiheadAttention", (1, 1)),
    ],
)
def test_private_names_are_pytorchs_or_set_apart(name, args):
    mine, theirs = (set(dir(getattr(torch.nn, name)(*args))) for torch in (ours, real))
    private = {each for each in mine - theirs if each.startswith("_")}
    private = {each for each in private if not each.startswith(("_pw_", "__"))}
    assert private <= {"_forward_unimplemented", "_get_abs_string_index"}


@same
def test_registration(torch, nn):
    model = nn.Module()
    model.a, model.b = nn.Parameter(torch.ones(1)), nn.Buffer(torch.ones(2))
    model.c, model.d = nn.Buffer(torch.ones(3), persistent=False), nn.Linear(1, 1)
    model.b, model.plain = torch.zeros(2), 1
    model.plain = nn.ReLU()
    model.set_submodule("d.inner", nn.Tanh())
    attempts = [
        lambda: setattr(model, "a", torch.ones(1)),
        lambda: setattr(model, "d", 3),
        lambda: setattr(model, "b", "text"),
        lambda: model.register_buffer("a", None),
        lambda: model.add_module("x.y", None),
        lambda: model.get_parameter("b"),
        lambda: model.get_buffer("a"),
        lambda: model.get_submodule("d.weight"),
        lambda: model.set_submodule("d.other", model, strict=True),
        lambda: nn.Module(1),
        lambda: model.get_buffer("c"),
        lambda: model.get_parameter("d.bias"),
    ]
    tables = model._parameters, model._buffers, model._modules
    found = [outcome(attempt) for attempt in attempts], [list(table) for table in tables]
    return found, model._non_persistent_buffers_set, isinstance(model.c, nn.Buffer), repr(model)


@same
def test_walking_shared_members(torch, nn):
    inner = small(nn)
    model = nn.ModuleDict({"a": inner, "b": inner, "c": inner[0]})
    walks = model.named_modules, model.named_parameters, model.named_buffers
    return [
        [name for name, _ in walk(prefix="top", remove_duplicate=once)]
        for walk in walks
        for once in (True, False)
    ]


@same
def test_state_goes_through_each_childs_own_methods(torch, nn):
    class Counting(nn.Linear):
        _version = 4

        def get_extra_state(self):
            return {"count": 3}

        def set_extra_state(self, state):
            log.append(state)

        def state_dict(self, *args, **options):
            found = super().state_dict(*args, **options)
            found[options["prefix"] + "old"] = found.pop(options["prefix"] + "bias")
            return found

        def _load_from_state_dict(self, state, prefix, metadata, *others):
            log.append(metadata["version"])
            state[prefix + "bias"] = state.pop(prefix + "old") + 1
            super()._load_from_state_dict(state, prefix, metadata, *others)

    log, model = [], nn.Sequential(nn.ReLU(), Counting(2, 1))
    model.register_state_dict_pre_hook(lambda module, *args: log.append(args))
    model.register_state_dict_post_hook(lambda module, state, *_: state.update(note=1))
    model.register_load_state_dict_pre_hook(lambda module, state, *_: log.append(list(state)))
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
    state = copy.deepcopy(model.state_dict())
    return repr(model.load_state_dict(state)), state, dict(state._metadata), log, model[1].bias


@same
def test_what_fits_is_loaded_when_the_rest_raises(torch, nn):
    model, state = small(nn), dict(small(nn).state_dict())
    state["0.bias"], state["2.other"], state["9.weight"] = torch.ones(9), torch.ones(1), 3
    del state["1.num_batches_tracked"], state["3.bias"]
    failed = outcome(lambda: model.load_state_dict(state, strict=False))
    del state["0.bias"]
    loaded = copy.deepcopy(model.state_dict())
    return failed, loaded, repr(model.load_state_dict(state, strict=False))


@same
def test_a_model_on_meta_gets_its_weights(torch, nn):
    state = small(nn).double().state_dict()
    with torch.device("meta"):
        assigned, emptied = small(nn), small(nn)
    assigned[0].requires_grad_(False)
    emptied.to_empty(device="cpu").load_state_dict(state)
    assigned.load_state_dict(state, assign=True)
    state["3.bias"].fill_(7)
    kinds = [type(x).__name__ for x in assigned.state_dict(keep_vars=True).values()]
    kinds += [outcome(lambda: emptied.load_state_dict(small(nn).to("meta").state_dict()))]
    return assigned.state_dict(keep_vars=True), emptied.state_dict(keep_vars=True), kinds


@same
def test_conversions_go_through_apply(torch, nn):
    class Holder(nn.Module):
        def _apply(self, fn, *args, **options):
            self.kept = fn(self.kept)
            return super()._apply(fn, *args, **options)

    model = small(nn).append(Holder())
    model[4].kept, weight = torch.ones(1), model[0].weight
    model[0](torch.ones(3)).sum().backward()
    steps = [
        model.double,
        lambda: model.to("cpu", torch.bfloat16, True),
        lambda: model.to(torch.ones(1)).cpu().share_memory(),
        lambda: model.to(memory_format=torch.contiguous_format, dtype=torch.half),
        lambda: model.type(torch.float64),
    ]
    found = []
    for step in steps:
        step()
        tensors = weight, weight.grad, model[4].kept, *model.buffers()
        found.append([str(x.dtype) for x in tensors])
    return found, weight is model[0].weight, weight.grad, outcome(lambda: model.to(torch.int32))


@same
def test_forward_hooks(torch, nn):
    class Scale(nn.Module):
        def forward(self, x, by=1):
            self._hooks = 1 / by
            return x * by

    log, layer, everywhere = [], Scale(), nn.modules.module
    layer.register_forward_pre_hook(lambda m, a, k: (a, {"by": 2} | k), with_kwargs=True)
    layer.register_forward_pre_hook(lambda m, a: a[0] + 1, prepend=True)
    layer.register_forward_hook(lambda m, a, k, y: log.append((a, k, y)), with_kwargs=True)
    last = layer.register_forward_hook(lambda m, a, y: log.append(y), always_call=True)
    with (
        everywhere.register_module_forward_hook(lambda m, a, y: y * 10),
        everywhere.register_module_forward_pre_hook(lambda m, a: log.append("before")),
    ):
        found = [layer(1), outcome(lambda: layer(1, by=0))]
    last.remove()
    return found, layer(1), copy.deepcopy(layer)(2), log, len(layer._forward_hooks_always_called)


@same
def test_backward_hooks(torch, nn):
    log, model = [], small(nn)
    for layer in model[0], model[2]:
        layer.register_full_backward_hook(lambda m, *grads: log.append(grads))
    model[3].register_full_backward_pre_hook(lambda m, grads: (grads[0] * 2,))
    model[3].register_full_backward_hook(lambda m, grads, _: (grads[0].clamp(min=0),))
    model(torch.randn(5, 3)).square().sum().backward()
    return log, [param.grad for param in model.parameters()]


@same
def test_registration_hooks(torch, nn):
    log, everywhere = [], nn.modules.module
    with (
        everywhere.register_module_parameter_registration_hook(lambda m, k, x: log.append(k)),
        everywhere.register_module_buffer_registration_hook(lambda m, k, x: x + 1),
        everywhere.register_module_module_registration_hook(lambda m, k, x: log.append(k)),
    ):
        model = nn.Sequential(nn.Linear(1, 1))
        model.register_buffer("count", torch.zeros(1))
    return log, model.count


@same
def test_containers(torch, nn):
    layers = nn.ModuleList([nn.ReLU(), *(small(nn)[:1] for _ in range(3)), nn.Tanh()])
    layers += [nn.Tanh()]
    named = nn.Sequential(OrderedDict(a=nn.ReLU(), b=nn.Tanh()))
    listed = nn.ParameterList([torch.ones(2, 3), None, nn.ReLU()])
    params = nn.ParameterDict({"b": torch.ones(2), "a": 3})
    params.setdefault("c", torch.zeros(1))
    params |= nn.ParameterDict({"d": torch.ones(1)})
    shown = layers, layers[1:3] + layers, named[1:], named * 2, listed, listed[:1], params
    return [*map(repr, shown)], params.popitem(), params.get("z"), list(reversed(params))


@same
def test_lazy_layers(torch, nn):
    def build():
        return nn.Sequential(
            nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2)
        )

    model, x = build().double(), torch.randn(2, 3, 4, 4).double()
    weight, optimizer = model[0].weight, torch.optim.SGD(model.parameters(), lr=0.1)
    early = [repr(weight), str(weight.dtype), list(model.state_dict())]
    early += [outcome(use) for use in (lambda: weight * 2, lambda: nn.init.normal_(weight))]
    model(x).square().sum().backward()
    optimizer.step()
    other = build().double()
    other.load_state_dict(model.state_dict())
    kinds = [type(x).__name__ for x in (*model, weight, model[1].running_var)]
    return early, kinds, weight is model[0].weight, model(x), other(x), repr(other[3])


@same
def test_data_parallel(torch, nn):
    model = nn.DataParallel(nn.Linear(2, 1))
    state = model.state_dict()
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        return list(model.state_dict()), state, model(input=torch.ones(2)), repr(model)


def test_pickles_keep_ties_and_hooks():
    model = ours.nn.Sequential(ours.nn.Linear(2, 2), ours.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.register_forward_hook(doubled)
    model.compile()
    twin = pickle.loads(pickle.dumps(model))
    assert twin[1].weight is twin[0].weight
    assert_alike(twin(ours.ones(2)).tolist(), model(ours.ones(2)).tolist())


def doubled(module, args, result):
    return result * 2


def test_a_compiled_module_is_replayed_and_follows_changes():
    class Model(ours.nn.Linear):
        def forward(self, x):
            return super().forward(x).detach()

    model, x = Model(2, 1, bias=False), ours.ones(2)
    ours.nn.init.ones_(model.weight)
    model.compile()
    assert [model(x).item() for _ in range(3)] == [2] * 3
    for add in model.register_forward_hook, ours.nn.modules.module.register_module_forward_hook:
        with add(doubled):
            assert [model(x).item() for _ in range(3)] == [4] * 3
        assert model(x).item() == 2


def test_a_lazy_model_starts_inside_jit():
    model = ours.nn.Sequential(ours.nn.LazyLinear(2), ours.nn.Tanh())
    run, x = pw.jit(lambda x: model(x).detach()), ours.ones(3)
    assert [run(x).tolist() for _ in range(3)] == [model(x).tolist()] * 3


def test_layers_of_pw_join_a_model_as_they_are():
    inner = pw.nn.Linear(2, 1)
    model = ours.nn.Sequential(inner).to("cpu", ours.float64)
    assert type(inner) is pw.nn.Linear
    assert model(ours.ones(2).double()).dtype is ours.float64


def test_pytorchs_module_paths():
    for path in (
        "parameter.UninitializedParameter",
        "common_types._size_2_t",
        "parallel.distributed.DistributedDataParallel",
        "modules.batchnorm._BatchNorm",
        "modules.conv._ConvNd",
        "modules.flatten.Flatten",
        "modules.loss._WeightedLoss",
        "modules.module._IncompatibleKeys",
        "modules.transformer._get_clones",
        "modules.upsampling.Upsample",
        "modules.utils._pair",
        "utils.clip_grad.clip_grad_norm_",
        "utils.stateless.functional_call",
        "modules.lazy.LazyModuleMixin",
        "utils.weight_norm.WeightNorm",
    ):
        module, _, name = path.rpartition(".")
        assert hasattr(importlib.import_module(f"pyweb_tensor.torch.nn.{module}"), name)


def test_a_first_layer_loads_few_others():
    loaded = run_installed("""
        import sys
        from torch import nn
        from torch.nn.utils.weight_norm import weight_norm as _
        from torch.nn.modules.flatten import Flatten
        assert Flatten is nn.Flatten
        assert hasattr(nn.utils.weight_norm(nn.Linear(1, 1)), "weight_g")
        print(*sys.modules)
    """).split()
    assert "pyweb_tensor.nn._linear" in loaded
    assert not {"pyweb_tensor.nn._recurrent", "pyweb_tensor.nn._transformer"} & set(loaded)


def test_a_handle_is_of_the_public_class():
    handle = ours.nn.ReLU().register_forward_hook(doubled)
    assert isinstance(handle, ours.utils.hooks.RemovableHandle)
