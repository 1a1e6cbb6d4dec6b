"""The subnets that a model has before any search: its columns and its newest label."""

from collections.abc import Iterable

from livegraft.builder.errors import SpecError
from livegraft.builder.families import family_of
from livegraft.builder.network import Network
from livegraft.builder.scales import Scales
from livegraft.builder.spec import word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.profile import drawers, newest_label
from livegraft.evolver.proposers.usual import changes

_COLUMNS_A_SUBNET = 64


def base_subnets(before: Scales, after: Scales, delay: int) -> list[Subnet]:
    """For what the new scales know and the old ones did not."""
    specs = []
    if after.is_ordered and after.target.is_known and not before.target.is_known:
        family = family_of(after.target)
        newest = newest_label(delay, family)
        specs.append(newest if family.is_number else changes(newest, memory=1000))
    new = [column for column in after.columns if column.name in after.inputs and column.name not in before.inputs]
    reads = [drawers(word("key", each.name)) if each.is_category else word("x", each.name) for each in new]
    specs += [" ".join(reads[at : at + _COLUMNS_A_SUBNET]) for at in range(0, len(reads), _COLUMNS_A_SUBNET)]
    return [Subnet(spec, "base") for spec in specs]


def that_fit(subnets: Iterable[Subnet], scales: Scales) -> list[Subnet]:
    """More columns, classes or streams can take a network past a limit. Then the newest subnets go."""
    kept = list({subnet.id: subnet for subnet in subnets}.values())
    while True:
        try:
            return list(Network(kept, scales).subnets)
        except SpecError:
            kept.pop()
