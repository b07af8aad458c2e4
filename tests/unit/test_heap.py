from hypothesis import given, strategies as st

from pyweb_tensor._src.backends.wasm.backend import PAGE_BYTES, SLACK, Heap


@given(st.lists(st.integers(-20, 100_000), max_size=60))
def test_blocks_never_overlap_and_all_come_back(steps):
    heap, blocks = Heap(lambda pages: pages <= 8), []
    for step in steps:
        if step > 0 and (start := heap.allocate(step)):
            assert all(end <= start or start + step <= first for first, end in blocks)
            assert PAGE_BYTES <= start <= heap.size - step - SLACK <= 8 * PAGE_BYTES
            blocks.append((start, start + step))
        elif blocks:
            heap.release(blocks.pop(step % len(blocks))[0])
    for start, _ in blocks:
        heap.release(start)
    assert heap.allocate(7 * PAGE_BYTES - SLACK) == PAGE_BYTES
