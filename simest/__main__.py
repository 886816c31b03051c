"""`python -m simest` is the `simest` command."""

import sys

from simest.cli import main

sys.exit(main())
