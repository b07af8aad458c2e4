"""Sparse tensors, against PyTorch's."""

import pytest
from support.pytorch import agree, ours, same

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")  # PyTorch's own notices.

EDGES = [[2, 0, 2, 1], [1, 3, 1, 0]]  # One of them twice.


@same
def test_repeated_places_add_up(torch, nn):
    x = torch.sparse_coo_tensor(EDGES, [1.0, 2.0, 3.0, 4.0])
    once = x.coalesce()
    sums = torch.ones(3, 4) + x, (x + 2 * x).to_dense(), x.t().to_dense()
    return x.shape, x.is_coalesced(), once.indices(), once.values(), sums, repr(once)


@same
def test_products_and_their_gradients(torch, nn):
    weights, dense = torch.randn(4, requires_grad=True), torch.randn(4, 3, requires_grad=True)
    x = torch.sparse_coo_tensor(EDGES, weights, (3, 4))
    torch.sparse.mm(x, dense).square().sum().backward()
    x, y = x.detach(), dense.detach()
    products = torch.mm(x, y), torch.spmm(x, y), x @ y[:, 0], y @ x, torch.matmul(y, x)
    return weights.grad, dense.grad, products, (x @ y.relu().to_sparse()).to_dense()


@same
def test_a_tensor_of_zeros_has_no_entries(torch, nn):
    x = torch.zeros(2, 3).to_sparse()
    return x.indices(), x.to_dense(), x @ torch.ones(3, 2)


@pytest.mark.parametrize("edges", [[[0, 3]], [[0, -1]], [[0, 1], [0, 1]]])
def test_indices_outside_the_size_are_refused(edges):
    with pytest.raises(RuntimeError, match=r"size \(3,\)"):
        ours.sparse_coo_tensor(edges, [1.0, 2.0], (3,))


@pytest.mark.parametrize("use", [ours.exp, bool, lambda x: x == 0, lambda x: ours.cat([x, x])])
def test_other_ops_say_what_to_do(use):
    with pytest.raises(NotImplementedError, match="to_dense"):
        use(ours.eye(2).to_sparse())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["csr", "csc", "bsr", "bsc"])
def test_compressed_layouts(name):
    parts = ("crow", "col") if name.endswith("r") else ("ccol", "row")

    def program(torch):
        dense = torch.arange(24.0).view(4, 6) * torch.tensor([1, 0, 0, 0])[:, None]
        dense[3, 4], blocks = -2, [(2, 3)] * name.startswith("b")
        x = getattr(dense, f"to_sparse_{name}")(*blocks)
        indices = [getattr(torch, f"{part}_indices_copy")(x) for part in parts]
        values = torch.values_copy(x)
        made = getattr(torch, f"sparse_{name}_tensor")(*indices, values)
        wide = torch.sparse_compressed_tensor(*indices, values, (4, 6), layout=x.layout)
        found = [*indices, values, str(x.layout), str(x.t().layout), x.is_sparse, x._nnz()]
        found += [y.to_dense() for y in (made, wide.t(), x * 2, x.double())]
        return found, x.to_sparse().coalesce().indices()

    agree(program)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_products_of_compressed_rows():
    def program(torch):
        values = torch.tensor([1.0, 2, 3])
        x = torch.sparse_csr_tensor([0, 2, 2, 3], col_indices=[0, 2, 1], values=values)
        dense = torch.arange(6.0).view(3, 2).requires_grad_()
        (product := torch.sparse.mm(x, dense)).square().sum().backward()
        grad, dense = dense.grad, dense.detach()
        others = [(str(y.layout), y.to_dense()) for y in (x + x, x @ x, x.to_sparse_csc())]
        return product, grad, others, dense.T @ x, x @ dense[:, 0]

    agree(program)


@pytest.mark.parametrize(
    ("starts", "places"), [([0, 2, 1], [0]), ([1, 1, 1], [0]), ([0, 1, 1], [2]), ([0, 1], [0])]
)
def test_compressed_indices_are_checked(starts, places):
    with pytest.raises(RuntimeError, match="do not describe"):
        ours.sparse_csr_tensor(starts, places, [1.0], (2, 2))
