"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from stream_ecos.errors import StreamEcosError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Exit with 0, with 1 after an error or 2 after wrong usage, each told in one line."""
    if arguments is None and sys.argv[1:2] == ["run"]:
        # Imports take seconds, and until the daemon sets its own handler there is nothing to save.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # Our matrices are small. BLAS's threads would spin on every core while they wait for one another.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import typer

    from stream_ecos.cli.app import app
    from stream_ecos.cli.output import complain

    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        sys.exit(app(arguments or ["--help"], "stream-ecos", standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        complain(
            f"{error.format_message()} (see {context.command_path if context else 'stream-ecos'} --help)"
        )
        sys.exit(error.exit_code)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except StreamEcosError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("out of memory")
    except Exception as error:
        # The daemon's log keeps the traceback. Other commands have no log.
        if (log := logging.getLogger("stream_ecos")).hasHandlers():
            log.critical("internal error", exc_info=error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        complain(f"internal error at {Path(place.filename).name}:{place.lineno}, please report it: {error!r}")
    sys.exit(1)
