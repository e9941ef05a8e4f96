"""Every story of every file here."""

from importlib import import_module
from pkgutil import iter_modules

from differential.story import Story

STORIES = [
    value
    for module in iter_modules(__path__)
    for value in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, Story)
]
