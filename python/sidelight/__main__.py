"""`python -m sidelight` becomes the executable, so signals and the exit status are its own."""

import os
import signal
import sys

from sidelight import executable


def main() -> None:
    """Replace this process with the executable."""
    # Python ignores these, and a job started below us would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        path = executable()
        os.execv(path, [str(path), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"sidelight: {error}")


if __name__ == "__main__":
    main()
