"""Tiny ONNX models whose features show what they were fed."""

import json

import onnx
import onnx.parser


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
