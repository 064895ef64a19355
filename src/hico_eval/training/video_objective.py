"""What every objective on clips shares: an encoder, a head, and a choice of clips."""

from torch import Tensor, nn

from hico_eval.models.encoder import Encoder, EncoderSpec
from hico_eval.training.augment import augment
from hico_eval.training.footage import Video
from hico_eval.training.loader import ClipBatch, Picks
from hico_eval.training.loop import Objective
from hico_eval.training.order import Draw


class VideoObjective(Encoder, Objective):
    """Its weights are `backbone.*` and `head.*`, which is what a checkpoint holds."""

    shortest_s = 0.0
    """Videos must last this long."""

    def __init__(self, spec: EncoderSpec):
        super().__init__(spec)
        self.head = nn.ModuleDict()

    def pick(self, video: Video, draw: Draw) -> Picks:
        raise NotImplementedError

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def forward(self, batch: ClipBatch) -> dict[str, Tensor]:  # type: ignore[override]
        device = self.scale.device
        return self.losses(self.encode(augment(batch.crops, device)), batch.labels.to(device, non_blocking=True))

    def compile_network(self) -> None:
        self.backbone.compile()
