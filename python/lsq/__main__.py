"""`python -m lsq` is the `lsq` command."""

import sys

from lsq.cli.app import main

sys.exit(main())
