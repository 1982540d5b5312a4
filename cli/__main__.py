"""Runs the command, for `python -m colorsweep.cli`."""

import sys

from . import main

sys.exit(main())
