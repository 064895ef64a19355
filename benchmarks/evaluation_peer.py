"""The linear probe as it is written with scikit-learn. Prints top-1.

usage: evaluation_peer.py STORE SPLITS
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupShuffleSplit
from sklearn.preprocessing import StandardScaler

from hico_eval.evaluate.linear import STRENGTHS


def main(store, splits):
    with h5py.File(store) as file:
        offsets = file["offsets"][:]
        means = np.add.reduceat(file["features"][:], offsets[:-1]) / np.diff(offsets).astype(np.float32)[:, None]
        vectors = dict(zip(file["video_id"].asstr(), means, strict=True))
    train, test = (
        [line.split()[0] for line in next(Path(splits).rglob(f"{part}list01.txt")).read_text().splitlines()]
        for part in ("train", "test")
    )
    scaler = StandardScaler().fit([vectors[name] for name in train])
    (features, labels), tested = (
        (scaler.transform(np.array([vectors[name] for name in part])), np.array([name.split("/")[0] for name in part]))
        for part in (train, test)
    )
    groups = [name.rpartition("_c")[0] for name in train]
    kept, held = next(GroupShuffleSplit(1, test_size=0.2, random_state=0).split(features, labels, groups))
    # Starting each strength from the last one's weights is what its own LogisticRegressionCV does.
    model, scores = LogisticRegression(max_iter=1000, warm_start=True), {}
    for strength in STRENGTHS:  # Its penalty weighs against the sum of the losses, and ours against their mean.
        model.set_params(alpha=strength * len(kept)).fit(features[kept], labels[kept])
        scores[strength] = model.score(features[held], labels[held])
    model = LogisticRegression(alpha=max(scores, key=scores.get) * len(labels), max_iter=1000).fit(features, labels)
    print(100 * model.score(*tested))


if __name__ == "__main__":
    main(*sys.argv[1:])
