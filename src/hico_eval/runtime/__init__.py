"""Run an exported model on clips, with onnxruntime or OpenVINO."""

from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RuntimeName = Literal["auto", "onnxruntime", "openvino"]
Precision = Literal["fp32", "half", "int8"]


class Runtime(Protocol):
    """A loaded model. Any thread may call `run`, and `lanes` of them at once keep the device full."""

    name: RuntimeName
    device: str
    lanes: int
    batch_size: int

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Up to `batch_size` clips `[N, frames, size, size, 3]` to features `[N, D]`."""
        ...
