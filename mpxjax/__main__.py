"""`python -m mpxjax` is the `mpxjax` command."""

import sys

from mpxjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
