"""lsq: fast, exact linear models.

The public names are listed in `__init__.pyi`. Each is imported on first use, because SciPy alone
takes over 100 ms.
"""

import lazy_loader

import lsq.runtime.settings  # noqa: F401  (sets the default thread count)

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("sklearn")  # `from lsq import *` must not need the optional scikit-learn
