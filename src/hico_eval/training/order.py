"""Which examples each step trains on."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hico_eval.errors import HicoError
from hico_eval.training.settings import TrainingSettings

log = logging.getLogger(__name__)


class Draw(NamedTuple):
    example: int
    progress: float
    """The share of the run that is done."""
    random: np.random.Generator
    """This draw's own, so that it is the same after a resume and for any number of processes."""


class Order:
    """Shuffled passes over `examples` things. No batch holds one twice, and all batches are full."""

    def __init__(self, settings: TrainingSettings, examples: int, *, least_batch: int):
        self.settings, self._examples = settings, examples
        self.batch = min(settings.batch, examples)
        if self.batch < least_batch:
            raise HicoError(
                f"A step needs at least {least_batch} videos here, but the batch is {settings.batch} and "
                f"{examples} videos can be used. Give more videos, a larger batch or fewer processes."
            )
        if self.batch < settings.batch:
            log.warning("There are only %s videos, so that is the batch in place of %s.", examples, settings.batch)
        self.steps_an_epoch = settings.passes * (examples // self.batch)
        self.steps = settings.epochs * self.steps_an_epoch

    def draws(self, first_step: int, places: range) -> Iterator[list[Draw]]:
        """For each step from `first_step` on, the draws at these places of its batch."""
        seed = self.settings.seed
        for step in range(first_step, self.steps):
            lap, at = divmod(step, self._examples // self.batch)
            if at == 0 or step == first_step:
                shuffled = np.random.default_rng([seed, 0, lap]).permutation(self._examples).tolist()
            yield [
                Draw(
                    shuffled[at * self.batch + place], step / self.steps, np.random.default_rng([seed, 1, step, place])
                )
                for place in places
            ]
