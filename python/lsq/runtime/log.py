"""The `lsq` logger, which tells at level INFO what was read and what was left out."""

import logging

logger = logging.getLogger("lsq")
