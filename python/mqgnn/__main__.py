"""`python -m mqgnn`, which is the command."""

import sys

from _mqgnn_command import main

if __name__ == "__main__":
    sys.exit(main())
