"""Rewrite an OpenVINO graph's large 3-tap convolutions to need fewer multiplications.

OpenVINO's direct convolutions already run at the cores' peak rate, so only less arithmetic can be faster.
Winograd's F(4, 3) (Lavin and Gray, 2016) gives 4 outputs along an axis for 6 multiplications in place of 12. The
result is the same sum in another order, and differs by rounding alone.
"""

import math
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_OUTPUTS, _TAPS = 4, 3
_INPUTS = _OUTPUTS + _TAPS - 1
_LEAST_CHANNELS = 64  # With fewer, the transforms cost what the products save.
_LEAST_TILES = 16  # With fewer, reading the larger weights does.
_MOST_WEIGHT_BYTES = 16 * 2**20
_CHUNK_BYTES = 3 * 2**20  # Work on this much at a time, so that it stays in the cache.


def _evaluation(terms: int) -> NDArray[Any]:
    """Evaluates a polynomial at five points that round well, and at infinity."""
    return np.vstack([np.vander([0, 1, -1, 0.5, -2], terms, increasing=True), np.eye(terms)[-1]])


_FROM_WEIGHTS = _evaluation(_TAPS)
_FROM_INPUTS = np.linalg.inv(_evaluation(_INPUTS)).T
_TO_OUTPUTS = _evaluation(_OUTPUTS).T


def rewrite_convolutions(graph: Any, ops: ModuleType) -> int:
    """Change a graph of fixed shapes in place, with the opset `ops`, and return how many convolutions changed."""
    rewriter = _Rewriter(ops)
    return sum(rewriter.rewrite(node) for node in graph.get_ordered_ops() if _is_plain_convolution(node))


def _is_plain_convolution(node: Any) -> bool:
    if node.get_type_name() != "Convolution" or node.get_output_partial_shape(0).is_dynamic:
        return False
    weights, settings = node.input_value(1).get_node(), node.get_attributes()
    if weights.get_type_name() != "Constant" or weights.get_element_type().get_type_name() != "f32":
        return False
    kernel = list(weights.shape)[2:]
    return (
        set(kernel) in ({_TAPS}, {1, _TAPS})
        and {*settings["strides"], *settings["dilations"]} == {1}
        and settings["pads_begin"] == settings["pads_end"] == [taps // 2 for taps in kernel]
        and list(node.shape)[2:] == list(node.input_value(0).shape)[2:]
    )


class _Rewriter:
    """Works on maps as `[positions, channels]`, which is how the CPU plugin keeps them in memory."""

    def __init__(self, ops: ModuleType):
        self._ops = ops
        self._as_rows: dict[str, Any] = {}

    def rewrite(self, convolution: Any) -> bool:
        ops, source = self._ops, convolution.input_value(0)
        weights = convolution.input_value(1).get_node().data
        batch, width_in, *sides = source.shape
        width_out, sizes, kernel = len(weights), [batch, *sides], [1, *weights.shape[2:]]
        steps = [_OUTPUTS if taps == _TAPS else 1 for taps in kernel]
        tiles = [-(-size // step) for size, step in zip(sizes, steps, strict=True)]
        axes = kernel.count(_TAPS)
        rows = self._as_rows.get(source.get_node().get_name())
        if (
            min(width_in, width_out) < _LEAST_CHANNELS
            or math.prod(tiles) < _LEAST_TILES
            or _INPUTS**axes * width_in * width_out * 4 > _MOST_WEIGHT_BYTES
            or (axes == 1 and rows is None)  # One axis only halves the work, which won't pay for a change of layout.
        ):
            return False
        if rows is None:
            rows = self._reshape(ops.transpose(source, _whole([0, *range(2, len(sides) + 2), 1])), -1, width_in)
        patches = _patch_rows(sizes, kernel, steps, tiles)
        products = self._constant(_transformed_weights(weights, axes))
        count = math.ceil(patches.size * (width_in + width_out) * 4 / _CHUNK_BYTES)
        chunks = np.array_split(patches, max(1, min(count, math.prod(tiles) // _LEAST_TILES)), axis=1)
        outputs = []
        for chunk in chunks:
            x = self._transform(ops.gather(rows, _whole(chunk.ravel()), 0), _FROM_INPUTS, axes)
            x = ops.matmul(self._reshape(x, *chunk.shape, width_in), products, False, False)
            outputs.append(self._reshape(self._transform(x, _TO_OUTPUTS, axes), -1, width_out))
        places = _output_rows(sizes, steps, tiles, [chunk.shape[1] for chunk in chunks])
        rows = ops.gather(ops.concat(outputs, 0) if len(outputs) > 1 else outputs[0], _whole(places), 0)
        last, rows = self._take_in_followers(convolution, rows, width_out)
        result = ops.transpose(self._reshape(rows, *sizes, width_out), _whole([0, len(sizes), *range(1, len(sizes))]))
        last.output(0).replace(result.output(0))
        self._as_rows[result.get_name()] = rows
        return True

    def _take_in_followers(self, node: Any, rows: Any, width: int) -> tuple[Any, Any]:
        """Apply the bias, shortcut and ReLU that follow to the rows, so that the next rewrite can start from them."""
        while len(readers := node.output(0).get_target_inputs()) == 1:
            (reader,) = readers
            follower = reader.get_node()
            if follower.get_type_name() == "Relu":
                rows = self._ops.relu(rows)
            elif follower.get_type_name() == "Add" and list(follower.shape) == list(node.shape):
                other = follower.input_value(1 - reader.get_index())
                if list(other.shape) == [1, width, *[1] * (len(node.shape) - 2)]:
                    rows = self._ops.add(rows, self._reshape(other, 1, width))
                elif other.get_node().get_name() in self._as_rows and list(other.shape) == list(node.shape):
                    rows = self._ops.add(rows, self._as_rows[other.get_node().get_name()])
                else:
                    break
            else:
                break
            node = follower
        return node, rows

    def _transform(self, x: Any, matrix: NDArray[Any], axes: int) -> Any:
        """Apply `matrix` along each of the leading axes; the last two go in one pass over memory."""
        before = 1
        for part in [matrix] * (axes % 2) + [np.kron(matrix, matrix)] * (axes // 2):
            x = self._ops.matmul(self._constant(part), self._reshape(x, before, part.shape[1], -1), False, False)
            before *= len(part)
        return x

    def _reshape(self, x: Any, *shape: int) -> Any:
        return self._ops.reshape(x, _whole(shape), False)

    def _constant(self, values: ArrayLike) -> Any:
        return self._ops.constant(np.ascontiguousarray(values, np.float32))


def _whole(values: ArrayLike) -> NDArray[np.int32]:
    return np.ascontiguousarray(values, np.int32)


def _transformed_weights(weights: NDArray[np.float32], axes: int) -> NDArray[Any]:
    """`[6 ** axes, in, out]`."""
    matrix: NDArray[Any] = np.ones((1, 1))
    for _ in range(axes):
        matrix = np.kron(matrix, _FROM_WEIGHTS)
    width_out, width_in = weights.shape[:2]
    taps_first = weights.reshape(width_out, width_in, -1).T.reshape(_TAPS**axes, -1)
    return np.reshape(matrix @ taps_first, (-1, width_in, width_out))


def _patch_rows(sizes: list[int], kernel: list[int], steps: list[int], tiles: list[int]) -> NDArray[np.int64]:
    """`[places in a patch, tiles]`: the input row at each. Padding is a row past the end, which gathers as zeros."""
    grid = np.indices([*(step + taps - 1 for step, taps in zip(steps, kernel, strict=True)), *tiles], sparse=True)
    at = [grid[axis] + grid[axis + len(sizes)] * steps[axis] - kernel[axis] // 2 for axis in range(len(sizes))]
    inside = math.prod((place >= 0) & (place < size) for place, size in zip(at, sizes, strict=True))
    return np.where(inside, np.ravel_multi_index(at, sizes, mode="clip"), math.prod(sizes)).reshape(
        -1, math.prod(tiles)
    )


def _output_rows(sizes: list[int], steps: list[int], tiles: list[int], chunks: list[int]) -> NDArray[np.int64]:
    """For each output position, its row among the chunks, each of which is `[places in a tile, its tiles]`."""
    quotients, remainders = np.divmod(np.indices(sizes).reshape(len(sizes), -1), np.array(steps)[:, None])
    tile, within = np.ravel_multi_index(tuple(quotients), tiles), np.ravel_multi_index(tuple(remainders), steps)
    firsts = np.cumsum([0, *chunks])
    chunk = np.searchsorted(firsts, tile, side="right") - 1
    rows: NDArray[np.int64] = firsts[chunk] * math.prod(steps) + within * np.array(chunks)[chunk] + tile - firsts[chunk]
    return rows
