"""A localization recipe."""

from typing import Annotated, Literal

from pydantic import Field

from hico_eval.training.settings import Count, Positive, TrainingSettings

_EXAMPLES_FOR_EACH_IN_A_BATCH = 64
_LEAST_BATCH = 4


class BmnRecipe(TrainingSettings):
    cells: Annotated[int, Field(ge=8, le=256)] = 100
    """The steps that a video, or a window of it, is resampled to."""
    window_s: Literal["auto", "whole"] | Positive = "auto"
    proposals: Count = 100
    """How many a video gets; one with many windows gets more."""
    least_steps: Annotated[int, Field(ge=0)] = 0
    """With few examples, shrink the batch and repeat them until training takes at least this many steps."""

    def for_size(self, examples: int, processes: int, *, overlapping: bool = False) -> BmnRecipe:
        """One pass through overlapping windows sees everything twice, and so counts as two epochs."""
        epochs = -(-self.epochs // (1 + overlapping))
        if not self.least_steps or not epochs:
            return self.model_copy(update={"epochs": epochs})
        least = max(_LEAST_BATCH, processes)
        batch = min(self.batch, examples, max(least, examples // _EXAMPLES_FOR_EACH_IN_A_BATCH))
        epochs = max(epochs, -(-self.least_steps // (self.passes * (examples // batch))))
        return self.model_copy(update={"epochs": epochs, "batch": batch})
