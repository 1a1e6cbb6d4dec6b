"""The table of module kinds. A new kind is one definition and one entry here."""

from livegraft.builder.kinds.arithmetic import KINDS as ARITHMETIC
from livegraft.builder.kinds.branching import KINDS as BRANCHING
from livegraft.builder.kinds.drawers import KINDS as DRAWERS
from livegraft.builder.kinds.ensembles import KINDS as ENSEMBLES
from livegraft.builder.kinds.layers import KINDS as LAYERS
from livegraft.builder.kinds.memory import KINDS as MEMORY
from livegraft.builder.kinds.nearest import KINDS as NEAREST
from livegraft.builder.kinds.physical import KINDS as PHYSICAL
from livegraft.builder.kinds.relations import KINDS as RELATIONS
from livegraft.builder.kinds.rivals import KINDS as RIVALS
from livegraft.builder.kinds.smoothers import KINDS as SMOOTHERS
from livegraft.builder.kinds.stack import KINDS as STACK

_FAMILIES = (
    ARITHMETIC,
    PHYSICAL,
    RELATIONS,
    MEMORY,
    SMOOTHERS,
    LAYERS,
    DRAWERS,
    RIVALS,
    NEAREST,
    BRANCHING,
    ENSEMBLES,
    STACK,
)
KINDS = {kind.name: kind for family in _FAMILIES for kind in family}
