"""The compiled core. Its contracts are in the headers under cpp/."""

from lsq._core.absorb_bindings import *  # noqa: F403
from lsq._core.dense_bindings import *  # noqa: F403
from lsq._core.genomics_bindings import *  # noqa: F403
from lsq._core.lasso_bindings import *  # noqa: F403
from lsq._core.matrix_bindings import *  # noqa: F403
from lsq._core.mixed_bindings import *  # noqa: F403
from lsq._core.ols_bindings import *  # noqa: F403
from lsq._core.polygenic_bindings import *  # noqa: F403
from lsq._core.runtime_bindings import *  # noqa: F403
from lsq._core.scan_bindings import *  # noqa: F403

available: list[str]
