"""The options of `livegraft serve`."""

from pathlib import Path

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_PORT = 8000


class ServeOptions(BaseSettings):
    """Each is also an environment variable, such as LIVEGRAFT_PORT."""

    model_config = SettingsConfigDict(
        env_prefix="LIVEGRAFT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(default=_PORT, ge=0, le=65535)
    data: Path = Path("livegraft-data")
    # None is one fewer than the cores.
    evolvers: int | None = Field(default=None, ge=0, le=256)
    scheduler: str | None = None
    token: SecretStr = SecretStr("")
    read_token: SecretStr = SecretStr("")

    @field_validator("port", mode="before")
    @classmethod
    def _without_service_link(cls, port: object) -> object:
        """Kubernetes sets LIVEGRAFT_PORT to the address of a Service named livegraft, which is not meant for us."""
        return _PORT if isinstance(port, str) and port.startswith("tcp://") else port
