"""C3D (Tran et al., 2015) with batch norm and no fully connected layers, as self-supervised work uses it."""

from torch import Tensor, nn

from hico_eval.models.layers import Backbone, Conv, Triple

# Each convolution's name, its width, and the pool after it.
_LAYERS: list[tuple[str, int, Triple | None]] = [
    ("1", 64, (1, 2, 2)),
    ("2", 128, (2, 2, 2)),
    ("3a", 256, None),
    ("3b", 256, (2, 2, 2)),
    ("4a", 512, None),
    ("4b", 512, (2, 2, 2)),
    ("5a", 512, None),
    ("5b", 512, None),
]


class C3D(Backbone):
    def __init__(self, eps: float):
        super().__init__()
        self.width = 3
        for name, width, pool in _LAYERS:
            self.add_module(f"conv{name}", Conv(self.width, width, (3, 3, 3), bias=True))
            self.add_module(f"bn{name}", nn.BatchNorm3d(width, eps))
            self.add_module(f"relu{name}", nn.ReLU(inplace=True))
            if pool:
                self.add_module(f"pool{name[0]}", nn.MaxPool3d(pool))
            self.width = width

    def last_map(self, clips: Tensor) -> Tensor:
        for layer in self.children():
            clips = layer(clips)
        return clips
