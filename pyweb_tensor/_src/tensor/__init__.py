"""`Tensor`: the mutable handle that users hold on immutable nodes."""
