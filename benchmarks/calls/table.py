"""The calls, as users write them. Their other names are those of `inputs.INPUTS`.

`pw`, `np` and `scipy` are timed beside CuPy, and `torch` and `F` beside PyTorch.
"""

from dataclasses import dataclass
from typing import Literal

from benchmarks.calls import images, scientific


@dataclass(frozen=True)
class Call:
    """`check` is what has to agree, where signs, ties or random streams may differ."""

    code: str
    check: Literal["values", "first", "magnitudes", "spread"] = "values"
    changes: str | None = None  # The input that the call writes to, which is its result.

    @property
    def names(self) -> tuple[str, ...]:
        return compile(self.code, self.code, "eval").co_names

    @property
    def library(self) -> str:
        if self.code in scientific.CODES:  # A sparse product does not name its library.
            return "scipy"
        return next((name for name in ("pw", "np", "scipy") if name in self.names), "torch")


FAMILIES: dict[str, list[Call]] = {
    "creation": [
        Call("pw.full(n, 2.5, dtype='float32')"),
        Call("np.linspace(0, 1, n, dtype='float32')"),
        Call("torch.eye(side, device='cuda')"),
        Call("np.tril(a)"),
    ],
    "elementwise": [
        Call("pw.add(x, y)"),
        Call("np.where(x > 0, x, y)"),
        Call("np.arctan2(x, y)"),
        Call("torch.erf(x)"),
        Call("torch.clamp(x, -1, 1)"),
    ],
    "reductions": [
        Call("pw.sum(a, axis=0)"),
        Call("np.argmax(x)"),
        Call("np.std(a, axis=1)"),
        Call("np.allclose(x, y)"),
        Call("torch.logsumexp(a, 1)"),
        Call("torch.max(a, 0)"),
    ],
    "scans": [
        Call("pw.cumsum(x)"),
        Call("np.cumsum(a, axis=0)"),
        Call("torch.cummax(a, 1)"),
        Call("np.diff(x)"),
    ],
    "indexing": [
        Call("pw.take(x, order)"),
        Call("np.take(table, rows, axis=0)"),
        Call("table[rows]"),
        Call("x[x > 0.1]"),
        Call("np.nonzero(a > 1)"),
        Call("torch.gather(a, 1, picks)"),
    ],
    "scatter": [
        Call("np.add.at(grid, bins, x)", changes="grid"),
        Call("np.put(y, order, x)", changes="y"),
        Call("torch.index_add(table, 0, rows, updates)"),
        Call("torch.scatter_add(a, 1, picks, b)"),
        Call("torch.masked_fill(a, b > 0, 0.0)"),
    ],
    "joining": [
        Call("pw.concatenate([x, y])"),
        Call("np.pad(a, 2)"),
        Call("np.roll(a, 3, axis=1)"),
        Call("np.repeat(x, 2)"),
        Call("torch.stack([a, b], 2)"),
    ],
    "sorting": [
        Call("pw.sort(x)"),
        Call("np.argsort(order)"),
        Call("torch.sort(a, 1)", "first"),
        Call("torch.topk(logits, 50)"),
        Call("torch.topk(a, 5)"),
        Call("np.searchsorted(grid, x)"),
        Call("np.unique(bins)"),
        Call("torch.unique(bins, return_counts=True)"),
        Call("np.isin(order, rows)"),
    ],
    "statistics": [
        Call("np.bincount(bins)"),
        Call("np.bincount(bins, weights=x)"),
        Call("np.histogram(x, 64, (-4, 4))"),
        Call("pw.median(x)"),
        Call("np.percentile(a, 90, axis=1)"),
        Call("torch.cov(tall.T)"),
        Call("torch.histc(x, 64, -4, 4)"),
    ],
    "products": [
        Call("pw.matmul(a, b)"),
        Call("np.dot(a, v)"),
        Call("np.dot(x, y)"),
        Call("np.matmul(z, z)"),
        Call("torch.bmm(stack, stack)"),
        Call("torch.einsum('bhqd,bhkd->bhqk', heads, heads)"),
        Call("np.convolve(x, taps, 'same')"),
        Call("torch.cdist(points, points + 1)"),
    ],
    "linalg": [
        Call("pw.linalg.solve(spd, rhs)"),
        Call("np.linalg.inv(spd)"),
        Call("torch.linalg.cholesky(spd)"),
        Call("torch.linalg.qr(tall)", "magnitudes"),
        Call("torch.linalg.eigh(spd)", "first"),
        Call("torch.linalg.svdvals(tall)"),
        Call("np.linalg.norm(a)"),
        Call("torch.linalg.solve(stack, columns)"),
        Call("torch.linalg.inv(stack)"),
        Call("np.linalg.det(stack)"),
        Call("np.linalg.cholesky(stack)"),
        Call("torch.linalg.eigh(stack[:16384])", "first"),
    ],
    "fft": [
        Call("pw.fft.rfft(x)"),
        Call("np.fft.fft2(z)"),
        Call("torch.fft.fft(a[:, :-1])"),
    ],
    "random": [
        Call("np.random.rand(n)", "spread"),
        Call("torch.randn(n, device='cuda')", "spread"),
        Call("torch.randperm(n, device='cuda')", "spread"),
        Call("torch.multinomial(b.abs(), 1)", "spread"),
    ],
    "images": [
        Call("F.interpolate(pictures, scale_factor=2, mode='bilinear')"),
        Call("F.max_pool2d(pictures, 2)"),
        Call("F.conv2d(pictures, filters, padding=1)"),
        Call("F.pad(pictures, (2, 2, 2, 2), mode='reflect')"),
    ],
    "layers": [
        Call("F.softmax(a, 1)"),
        Call("F.layer_norm(a, (side,), v, v)"),
        Call("F.gelu(a)"),
        Call("F.cross_entropy(a, labels)"),
        Call("F.embedding(rows, table)"),
        Call("F.scaled_dot_product_attention(heads, heads, heads)"),
    ],
    "ndimage": [Call(code) for code in images.CODES],
    "scipy": [Call(code) for code in scientific.CODES],
}
CALLS = {call.code: call for calls in FAMILIES.values() for call in calls}
