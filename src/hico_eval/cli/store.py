"""hico-store."""

from dataclasses import asdict
from pathlib import Path

from hico_eval.cli.shell import FAILED, JsonFlag, new_app, print_json, printable, results, run

app = new_app("hico-store", "Look after feature stores.\n\nExample: hico-store info features.h5")


@app.command
def info(store: Path, /, *, as_json: JsonFlag = False) -> None:
    """Show what a store holds, how it was made and which videos failed.

    Example: hico-store info features.h5
    """
    from rich.filesize import decimal

    from hico_eval.store.inspection import describe_store

    facts = describe_store(store)
    if as_json:
        return print_json(facts)
    lines = [
        f"{store}: {facts['videos']:,} videos ({facts['seconds'] / 3600:,.2f} hours), {facts['clips']:,} clips, "
        f"{facts['width']} wide, {decimal(facts['bytes'])}"
    ]
    if facts["unfinished"]:
        lines.append("A run is writing it, or was stopped; the same hico-extract command finishes it.")
    for key, value in facts["recipe"].items():
        if value is not None:
            text = ", ".join(f"{name} {part}" for name, part in value.items()) if isinstance(value, dict) else value
            lines.append(f"  {key:<13}{text}")
    lines.append(f"{len(facts['failed']):,} videos failed" + ("; --json names each:" if facts["failed"] else "."))
    lines += [f"  {count:>6,}  {reason}" for reason, count in facts["reasons"].items()]
    return results.print(printable("\n".join(lines)))


@app.command
def verify(store: Path, /, *, as_json: JsonFlag = False) -> int:
    """Read every row and check it against its checksum. The exit status is 1 if anything is damaged.

    Example: hico-store verify features.h5
    """
    from hico_eval.store.inspection import verify_store

    verdict = verify_store(store)
    faults = [*verdict.damaged_files.values(), *(f"{video}: {why}" for video, why in verdict.damaged_videos.items())]
    if as_json:
        print_json({"ok": not faults, **asdict(verdict)})
    else:
        summary = f"{store}: {verdict.sound_videos:,} videos are sound; {len(faults):,} faults."
        results.print(printable("\n".join([*faults, summary])))
    return FAILED if faults else 0


def main() -> None:
    run(app)
