"""What the gateway knows of a request, as routes receive it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Request

from livegraft.intake.errors import Forbidden, NotFound
from livegraft.intake.json_rows import decode_json
from livegraft.service.host.host import Host
from livegraft.service.host.hosted import HostedModel
from livegraft.service.host.incoming import INLINE_BYTES
from livegraft.service.http.validation import Shape, checked

T = TypeVar("T")


@dataclass(slots=True)
class Call:
    host: Host
    headers: dict[bytes, bytes]
    body: bytes
    may_write: bool

    def require_write_token(self, what: str) -> None:
        if not self.may_write:
            raise Forbidden(f"{what} needs the write token, and this one may only read")

    async def read(self, reader: Callable[[bytes], T]) -> T:
        """What `reader` makes of the body. A large one is read in a thread."""
        if len(self.body) <= INLINE_BYTES:
            return reader(self.body)
        return await asyncio.to_thread(reader, self.body)

    async def parse(self, shape: type[Shape]) -> Shape:
        """The body as JSON whatever its Content-Type, as `curl -d` calls everything a form."""
        return await self.read(lambda body: checked(shape, decode_json(body)))

    async def statuses(self) -> list[dict[str, Any]]:
        statuses = []
        for hosted in self.host.models():
            # It may be deleted while an earlier one is awaited.
            with suppress(NotFound):
                statuses.append(await hosted.status())
            # Other requests have turns, as there may be a thousand models.
            await asyncio.sleep(0)
        return statuses


async def _call(request: Request) -> Any:
    return request.scope["call"]


Called = Annotated[Call, Depends(_call)]
Name = Annotated[str, Path(description="The model's name.", openapi_examples={"bike": {"value": "bike"}})]


async def _hosted(call: Called, name: Name) -> HostedModel:
    return call.host.get(name)


Hosted = Annotated[HostedModel, Depends(_hosted)]
