"""What makes a cell change state, and what types of cell there are.

The public names are listed in `__init__.pyi` and load on first use, so that neither napari's start
nor the command's waits for the numerical libraries.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
