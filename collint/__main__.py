"""`python -m collint`."""

import sys

from collint.cli import main

if __name__ == "__main__":
    sys.exit(main())
