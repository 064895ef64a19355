import pytest
import torch
from support.golden import reference_clips
from torch.nn.functional import cosine_similarity

from hico_eval.models import BACKBONES
from hico_eval.models.encoder import build_backbone
from hico_eval.models.layers import Conv, FramePool, seeded
from hico_eval.training import Resources
from hico_eval.training.loop import autocast, mixed_dtype, to_device

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def dtype():
    return mixed_dtype(DEVICE, Resources()) or pytest.skip("this machine trains in fp32 only")


def gradients(network, clips, dtype):
    with autocast(DEVICE, dtype):
        output = network(clips).float()
    pull = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    weights = [weight for weight in network.parameters() if weight.ndim == 5]
    return [gradient.flatten().double() for gradient in torch.autograd.grad((output * pull).sum(), weights)]


@pytest.mark.parametrize("name", BACKBONES)
def test_mixed_precision_gradients_follow_fp32s(name, dtype):
    """Sixteen frames leave two steps in the last stage, where torch's own bf16 padding ruins gradients."""
    with seeded(0):
        network = to_device(build_backbone(name), DEVICE).eval()  # Statistics of two clips would magnify rounding.
    clips = reference_clips(16, 48).to(DEVICE)
    for mixed, exact in zip(gradients(network, clips, dtype), gradients(network, clips, None), strict=True):
        assert cosine_similarity(mixed, exact, dim=0, eps=1e-60) > 0.8
        assert 0.8 < mixed.norm() / exact.norm() < 1.25


@pytest.mark.parametrize("steps", [*range(1, 10), 16])
@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (7, 2)])
def test_convolutions_over_few_steps_have_right_gradients(steps, taps, stride, dtype):
    with seeded(0):
        layer, maps = to_device(Conv(32, 32, (taps, 3, 3), (stride, 1, 1)), DEVICE), torch.randn(4, 32, steps, 6, 6)
    (mixed,), (single,) = (gradients(layer, maps.to(DEVICE), kind) for kind in (dtype, None))
    plain = torch.nn.Conv3d(32, 32, layer.kernel_size, layer.stride, layer.padding, bias=False).to(DEVICE)
    plain.load_state_dict(layer.state_dict())
    (exact,) = gradients(plain.double(), maps.to(DEVICE).double(), None)
    assert (mixed - exact).norm() < 0.02 * exact.norm()
    assert (single - exact).norm() < 0.002 * exact.norm()


def test_the_frame_pool_is_the_same_in_training():
    maps = torch.randn(2, 5, 3, 9, 8)
    assert torch.equal(FramePool().train()(maps), FramePool().eval()(maps))
