"""A model in your own process (`Learner`), and the client of a livegraft server, which needs only httpx."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from livegraft.asynchronous import AsyncClient, AsyncModel
    from livegraft.blocking import Client, Model
    from livegraft.embedded import Learner
    from livegraft.errors import LivegraftError, ServerError, Unreachable
    from livegraft.intake.errors import Refused
    from livegraft.replies import Event, Learned, Prediction
    from livegraft.rows import File

__all__ = [
    "AsyncClient",
    "AsyncModel",
    "Client",
    "Event",
    "File",
    "Learned",
    "Learner",
    "LivegraftError",
    "Model",
    "Prediction",
    "Refused",
    "ServerError",
    "Unreachable",
]
# A name is looked for in this order, so the slowest to import comes last.
_MODULES = "errors", "intake.errors", "replies", "rows", "blocking", "asynchronous", "embedded"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports on first use, since the command line and every worker import this package too."""
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"livegraft.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'livegraft' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
