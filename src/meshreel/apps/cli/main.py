"""The entry point: results go to standard output, and a user's mistake gets a message without a traceback."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from meshreel.apps.cli.arguments import parse
from meshreel.errors import MeshreelError

# The libraries' own notices are about their code, and mean nothing to an artist.
_QUIET_LIBRARIES = {"DIFFUSERS_VERBOSITY": "error", "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error"}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is not None:
        return _run(parse(argv))
    arguments = parse(sys.argv[1:])
    statuses: list[int] = []
    _spare_full_collections(statuses)
    statuses.append(_run(arguments))
    return statuses[0]


def _run(arguments: Namespace) -> int:
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if not sys.stderr.isatty():  # a bar would fill a log file with carriage returns
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from meshreel.apps.cli import commands
    from meshreel.apps.cli.console import Console

    console, log = Console(), logging.getLogger("meshreel")
    level = log.level
    log.addHandler(console)
    log.setLevel(logging.INFO)
    # A render farm stops a job with SIGTERM, which should tidy up as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(commands.run(arguments, console), flush=True)
        return 0
    except BrokenPipeError:  # as in `meshreel info | head`. Python flushes once more on leaving
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MeshreelError as error:
        message, status = f"meshreel: {error}", 1
    except KeyboardInterrupt:
        message, status = "meshreel: Stopped.", 130
    finally:
        console.close()
        log.removeHandler(console)
        log.setLevel(level)
        signal.signal(signal.SIGTERM, previous)
    print(message, file=sys.stderr)
    return status


def _spare_full_collections(statuses: Sequence[int]) -> None:
    """The model's libraries are half a million lasting objects. Searching them for cycles, again and again as they are
    imported and once more on leaving, takes seconds. So once the libraries have tidied up, a command that has given
    its status leaves at once."""

    def leave() -> None:
        if statuses:
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(statuses[0])

    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(leave)
