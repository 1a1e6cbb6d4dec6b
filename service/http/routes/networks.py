"""A model's network, its history, and the population that it grows from."""

from fastapi import APIRouter

from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.openapi import takes
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies, requests

router = APIRouter(prefix="/v1/models/{name}", tags=["Networks"])


@router.get("/network", response_model=replies.Network)
async def get_network(hosted: Hosted) -> JsonReply:
    """The live subnets, each with its spec, what it asks and its share of the gain."""
    return JsonReply(await hosted.network())


@router.post("/swap", response_model=replies.Network, openapi_extra=takes(requests.Swap))
async def swap(call: Called, hosted: Hosted) -> JsonReply:
    """Adds and removes subnets in one step, and answers once the new network is live."""
    wanted = await call.parse(requests.Swap)
    return JsonReply(await hosted.swap(wanted.add, wanted.remove, wanted.if_version))


@router.get("/versions", response_model=replies.Versions)
async def list_versions(hosted: Hosted) -> JsonReply:
    """The network's history, oldest first."""
    return JsonReply({"versions": await hosted.versions()})


@router.post("/rollback", response_model=replies.Network, openapi_extra=takes(requests.Rollback))
async def rollback(call: Called, hosted: Hosted) -> JsonReply:
    """Brings back the subnets of an earlier version, as a new version."""
    wanted = await call.parse(requests.Rollback)
    return JsonReply(await hosted.rollback(wanted.version))


@router.get("/population", response_model=replies.Population)
async def get_population(hosted: Hosted) -> JsonReply:
    """The evolver's genomes, with their paths, introns, rates and fitness."""
    return JsonReply(await hosted.population())
