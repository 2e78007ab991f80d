"""`python -m sidelight` becomes the executable, so signals and the exit status are its own."""

import os
import signal
import sys

from sidelight import executable


def main(name: str = "") -> None:
    """Replace this process with the executable, under another name if one is given."""
    # Python ignores these, and a job started below us would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        path = executable()
        os.execv(path, [name or str(path), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"sidelight: {error}")


def plugin() -> None:
    """Be `kubectl sidelight`. A wheel cannot hold a link."""
    main("kubectl-sidelight")


if __name__ == "__main__":
    main()
