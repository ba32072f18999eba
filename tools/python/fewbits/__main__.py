"""The `fewbits` command."""

import os
import signal
import sys

from ._command import PROGRAM, environment


def main() -> None:
    """Becomes the program that came with the package."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execve(PROGRAM, ["fewbits", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
