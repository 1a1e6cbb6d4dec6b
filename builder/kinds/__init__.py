"""The table of module kinds. A new kind is one definition and one entry here."""

from builder.kinds.arithmetic import KINDS as ARITHMETIC
from builder.kinds.branching import KINDS as BRANCHING
from builder.kinds.committees import KINDS as COMMITTEES
from builder.kinds.drawers import KINDS as DRAWERS
from builder.kinds.layers import KINDS as LAYERS
from builder.kinds.memory import KINDS as MEMORY
from builder.kinds.nearest import KINDS as NEAREST
from builder.kinds.relations import KINDS as RELATIONS
from builder.kinds.rivals import KINDS as RIVALS

_FAMILIES = ARITHMETIC, RELATIONS, MEMORY, LAYERS, DRAWERS, RIVALS, NEAREST, BRANCHING, COMMITTEES
KINDS = {kind.name: kind for family in _FAMILIES for kind in family}
