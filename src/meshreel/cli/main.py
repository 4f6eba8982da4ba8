"""The entry point: results go to standard output, and a user's mistake gets a message without a traceback."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from meshreel.cli.arguments import parse
from meshreel.errors import MeshreelError

# The libraries' own notices are about their code, and mean nothing to an artist.
_QUIET_LIBRARIES = {"DIFFUSERS_VERBOSITY": "error", "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from meshreel.cli import commands
    from meshreel.cli.console import Console

    console, log = Console(), logging.getLogger("meshreel")
    level = log.level
    log.addHandler(console)
    log.setLevel(logging.INFO)
    # A render farm stops a job with SIGTERM, which should tidy up as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(commands.run(arguments, console))
        return 0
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
