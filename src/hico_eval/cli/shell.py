"""What every command shares: messages, progress, results and exit statuses."""

import json
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

from hico_eval import __version__
from hico_eval.errors import HicoError, UsageError

FAILED, WRONG_USAGE, SOME_VIDEOS_FAILED = 1, 2, 3
_PLAIN_PROGRESS_EVERY_S = 15.0
_signals: list[int] = []  # Some libraries raise an interrupt anew, without its number.

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]

# Names from users' files are never read as markup.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def new_app(name: str, help: str | None = None) -> App:
    return App(
        name=name,
        help=help,
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), consume_multiple=True),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )


def run(app: App) -> NoReturn:
    logger = logging.getLogger("hico_eval")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _interrupt)  # Schedulers warn with it; it gets Ctrl-C's clean stop.
    try:
        status = app(exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        status = _fail(f"{error} See {app.name[0]} --help.", WRONG_USAGE)
    except HicoError as error:
        status = _fail(str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", FAILED)
    except KeyboardInterrupt as interrupt:
        messages.print("Stopped. Run the same command to go on.")
        status = 128 + [*_signals, *interrupt.args, signal.SIGINT][0]
    sys.exit(status)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def failures_json(reasons: dict[str, str]) -> list[dict[str, str]]:
    return [{"video": video, "reason": reason} for video, reason in sorted(reasons.items())]


def spelt_counts(facts: dict[str, Any]) -> list[str]:
    """The whole numbers among `facts` that aren't 0, each after its name."""
    return [f"{key.replace('_', ' ')} {count:,}" for key, count in facts.items() if type(count) is int and count]


def printable(text: str) -> str:
    """Text from a user's files, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def progress() -> Iterator[Callable[..., None]]:
    """Yield a function of (unit, done, total, detail). On a terminal it moves a bar; in a log it prints at times."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    count = TextColumn("{task.completed:,.0f}/{task.total:,.0f} {task.fields[unit]}")
    columns = (BarColumn(), count, TextColumn("{task.description}"), TimeRemainingColumn(), TextColumn("left"))
    bar = Progress(*columns, console=messages, transient=True, refresh_per_second=2, disable=not messages.is_terminal)
    task = bar.add_task("", total=1, visible=False, unit="")
    printed_at = time.monotonic()

    def update(unit: str, done: float, total: float, detail: str = "") -> None:
        nonlocal printed_at
        if unit != bar.tasks[0].fields["unit"]:  # Each stage has a rate of its own.
            bar.reset(task, completed=int(done), unit=unit)
        bar.update(task, completed=done, total=total, description=detail, visible=True)
        if bar.disable and time.monotonic() - printed_at > _PLAIN_PROGRESS_EVERY_S:
            printed_at = time.monotonic()
            left = TimeRemainingColumn().render(bar.tasks[0])
            messages.print(", ".join(filter(None, [f"{done:,.0f}/{total:,.0f} {unit}", detail, f"{left} left"])))

    with bar:
        yield update


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(printable(record.getMessage()), style="yellow" if record.levelno > logging.INFO else None)


def _interrupt(number: int, frame: object) -> None:
    _signals.append(number)
    raise KeyboardInterrupt


def _fail(message: str, status: int) -> int:
    messages.print(f"Error: {printable(message)}", style="red")
    return status
