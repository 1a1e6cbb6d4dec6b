"""The Python client of a livegraft server. It needs only httpx."""

from livegraft.asynchronous import AsyncClient, AsyncModel
from livegraft.blocking import Client, Model
from livegraft.errors import LivegraftError, ServerError, Unreachable
from livegraft.replies import Event, Learned, Prediction
from livegraft.rows import File

__all__ = [
    "AsyncClient",
    "AsyncModel",
    "Client",
    "Event",
    "File",
    "Learned",
    "LivegraftError",
    "Model",
    "Prediction",
    "ServerError",
    "Unreachable",
]
