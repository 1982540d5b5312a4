"""Runs the command, for `python -m colorsweep`."""

import sys

from .cli import main

sys.exit(main())
