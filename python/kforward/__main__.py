"""``python -m kforward`` runs the command line."""

import sys

from kforward._cli import main

if __name__ == "__main__":
    sys.exit(main())
