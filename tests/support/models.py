"""Tiny ONNX models whose features show what they were fed."""

import json

import numpy as np
import onnx
import onnx.parser


def save_picture_network(path, shape=("N", 3, 32, 32), tail="features = Flatten(pooled)", opset=17, outputs="features"):
    """Someone else's small image network, which takes normalised NCHW floats."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": {opset}]>
        theirs (float[{", ".join(map(str, shape))}] pixels) => ({outputs}) <int64[2] one_row = {{1, 24}}> {{
            first = Conv <strides = [2, 2]> (pixels, w1)
            lit = Relu(first)
            second = Conv(lit, w2)
            maps = Relu(second)
            pooled = GlobalAveragePool(maps)
            {tail}
        }}""")
    random = np.random.default_rng(0)
    for name, size in (("w1", (16, 3, 3, 3)), ("w2", (24, 16, 3, 3))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.2, size).astype("f"), name))
    onnx.save(model, path)
    return path


def save_thumbnail_model(path, frames=4, fps=10.0, size=32, resize=None, last="Identity"):
    """The features are each picture's 8 x 8 thumbnail: `[frames, 8, 8, 3]`, flattened."""
    cell = size // 8
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        thumbnails (uint8[N, {frames}, {size}, {size}, 3] clips) => (float[N, {frames * 192}] features)
        <int64[6] cells = {{-1, 8, {cell}, 8, {cell}, 3}}, int64[2] flat = {{-1, {frames * 192}}}>
        {{
            real = Cast <to = 1> (clips)
            split = Reshape(real, cells)
            means = ReduceMean <axes = [2, 4]> (split)
            rows = Reshape(means, flat)
            features = {last}(rows)
        }}""")
    clip = {"frames": frames, "fps": fps, "resize": resize or size, "size": size}
    onnx.helper.set_model_props(model, {"hico.clip": json.dumps(clip)})
    onnx.save(model, path)
    return path
