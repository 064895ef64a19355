"""A fine-tuning recipe."""

from hico_eval.training.settings import AugmentSettings, Count, Positive, Settings, TrainingSettings


class ClipChanges(Settings):
    """What is left out stays as the checkpoint has it."""

    frames: Count | None = None
    fps: Positive | None = None
    resize: Count | None = None
    size: Count | None = None


class FinetuneRecipe(TrainingSettings):
    freeze: bool = False
    """Train only the classifier: the papers' linear protocol."""
    adapt_norms: bool = False
    """When frozen, let batch norm's statistics follow the new videos, as HiCo's code does."""
    scratch: bool = False
    """Keep the checkpoint's network and clip, but not its weights: the baseline."""
    test_clips: Count = 10
    clip: ClipChanges = ClipChanges()
    augment: AugmentSettings = AugmentSettings()
