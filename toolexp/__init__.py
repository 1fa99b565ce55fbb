"""Measure how language models choose tools. Names load on first use, so importing is instant."""

import lazy_loader

# The names are listed in `__init__.pyi`, where editors and type checkers see them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
