"""Consistent protein function scores over GO and other hierarchies, at memory speed."""

import lazy_loader

from hierfast._kernels import instruction_set as instruction_set
from hierfast._version import __version__ as __version__
from hierfast.transforms.reconcile import reconcile as reconcile

# The public names are listed in __init__.pyi. Each is imported on first use, which keeps
# `import hierfast` about as quick as NumPy's.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
