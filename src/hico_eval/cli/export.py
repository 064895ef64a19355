"""hico-export."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.shell import JsonFlag, messages, new_app, print_json, results, run
from hico_eval.export import Feeding

app = new_app("hico-export")
UNSAID = Feeding()


@app.default
def export(
    source: str,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    frames: int | None = None,
    fps: float | None = None,
    resize: int | None = None,
    size: int | None = None,
    seed: int = 0,
    feeding: Annotated[Feeding, Parameter(name="*", group="For an ONNX source")] = UNSAID,
    as_json: JsonFlag = False,
) -> None:
    """Write a network as one ONNX file for hico-extract, checked against its source.

    Example: hico-export random:s3dg -o s3dg.onnx

    Parameters
    ----------
    source
        A checkpoint or run folder, an official HiCo .pyth, timm:NAME, hf:OWNER/NAME, anyone's .onnx, or
        random:NAME for an untrained s3dg, r2plus1d10, r3d18, r2d3d18 or c3d.
    output
        The ONNX file to write.
    frames
        Pictures in a clip. This and the next three default to the source's own.
    fps
        Pictures a second.
    resize
        The short side that pictures are scaled to.
    size
        The side of the centre square that the network sees.
    seed
        Decides an untrained network's weights.
    """
    from hico_eval.export.sources import export_source

    given = {"frames": frames, "fps": fps, "resize": resize, "size": size}
    changes = {key: value for key, value in given.items() if value is not None}
    with messages.status("Exporting and checking"):
        done = export_source(source, output, changes, seed=seed, feeding=feeding)
    if source.startswith("random:"):
        messages.print("This network is untrained: its features are a baseline, and mean little.")
    clip = done.clip
    if as_json:
        return print_json({"output": str(output), **asdict(done)})
    differences = ", ".join(f"{name} {difference:.1e}" for name, difference in done.differences.items())
    return results.print(
        f"{output}: {clip.frames} frames at {clip.fps:g} fps, {clip.size} x {clip.size}, to {done.width} features.\n"
        f"Largest difference from {done.reference}, as a share of the largest feature: {differences}."
    )


def main() -> None:
    run(app)
