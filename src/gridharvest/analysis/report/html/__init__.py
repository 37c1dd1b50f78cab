"""Pages that work offline: a shell, its blocks and its charts. Knows nothing of jobs."""

import lazy_loader

# Lets `gridharvest` export the module `charts`.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["charts"])
