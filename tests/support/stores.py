import numpy as np

from hico_eval.store.layout import Clips, Source
from hico_eval.store.writer import write_store

RECIPE = {"model_sha256": "test"}


def clips_of(features, stride=1.0, span=None):
    features = np.atleast_2d(np.asarray(features, np.float32))
    starts = np.arange(len(features)) * stride
    duration = starts[-1] + (span or stride)
    return Clips(features, np.stack([starts, starts + (span or stride)], axis=1), float(duration))


def save_store(path, features_by_id, **grid):
    with write_store(path, RECIPE) as writer:
        for video_id, features in features_by_id.items():
            writer.add(video_id, clips_of(features, **grid), Source())
    return path
