"""Exact search, a block of queries at a time."""

from collections.abc import Callable, Iterator

import faiss
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_BLOCK_SCORES = 2**27  # 512 MB.
_BLOCK_QUERIES = 1024


def lengths_of(vectors: Vectors) -> Vectors:
    """Each row's length, at any scale; 1 for a row of zeros."""
    with np.errstate(over="ignore", under="ignore"):
        lengths = np.sqrt(np.vecdot(vectors, vectors))
    extreme = np.flatnonzero(~((lengths > 1e-12) & (lengths < 1e12)))  # Their squares don't fit in float32.
    lengths[extreme] = np.linalg.norm(vectors[extreme].astype(np.float64), axis=1)
    return np.where(lengths > 0, lengths, 1)


def normalise(vectors: Vectors) -> Vectors:
    """Scale each row to length 1, in place; a row of zeros stays."""
    vectors /= lengths_of(vectors)[:, None]
    return vectors


def similarity_blocks(queries: Vectors, gallery: Vectors) -> Iterator[tuple[int, Vectors]]:
    """Each block's first query and its `[queries, gallery]` products. The next block overwrites the array.

    The product is NumPy's: the BLAS inside FAISS's wheel doesn't know recent CPUs, and is four times slower on them.
    """
    rows = min(len(queries), _BLOCK_QUERIES, max(1, _BLOCK_SCORES // len(gallery)))
    scores, multiply = np.empty((rows, len(gallery)), np.float32), _multiplier(gallery)
    for first in range(0, len(queries), rows):
        block = queries[first : first + rows]
        yield first, multiply(block, scores[: len(block)])


def _multiplier(gallery: Vectors) -> Callable[[Vectors, Vectors], Vectors]:
    """On a GPU where faiss-gpu is installed in place of faiss-cpu."""
    if not faiss.get_num_gpus():
        return lambda queries, out: np.matmul(queries, gallery.T, out=out)
    gpu, gallery = faiss.StandardGpuResources(), np.ascontiguousarray(gallery)
    return lambda queries, out: faiss.pairwise_distance_gpu(
        gpu, np.ascontiguousarray(queries), gallery, out, faiss.METRIC_INNER_PRODUCT
    )


def best_columns(scores: Vectors, k: int) -> tuple[Vectors, NDArray[np.int64]]:
    """Each row's `k` highest scores, falling, and their columns. `k` is at most the number of columns."""
    heap = faiss.ResultHeap(len(scores), k, keep_max=True)
    heap.heaps.addn(scores.shape[1], faiss.swig_ptr(np.ascontiguousarray(scores)))
    heap.finalize()
    return heap.D, heap.I


def nearest(queries: Vectors, gallery: Vectors, k: int, *, skip_own: bool = False) -> tuple[Vectors, NDArray[np.int64]]:
    """With `skip_own`, the queries are the gallery, and none finds itself."""
    blocks = []
    for first, scores in similarity_blocks(queries, gallery):
        if skip_own:
            np.fill_diagonal(scores[:, first:], -np.inf)
        blocks.append(best_columns(scores, min(k, len(gallery))))
    return np.concatenate([scores for scores, _ in blocks]), np.concatenate([columns for _, columns in blocks])
