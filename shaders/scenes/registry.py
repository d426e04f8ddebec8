"""Maps each scene name to the `SCENE` of its module in definitions/."""

from importlib import import_module
from pkgutil import iter_modules

from . import definitions
from .scene import SceneDefinition

SCENES: dict[str, SceneDefinition] = {
    module.name: import_module(f"{definitions.__name__}.{module.name}").SCENE
    for module in iter_modules(definitions.__path__)
}
