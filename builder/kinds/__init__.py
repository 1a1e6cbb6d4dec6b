"""The table of module kinds. A new kind is one definition and one entry here."""

from builder.kinds.arithmetic import KINDS as ARITHMETIC
from builder.kinds.committees import KINDS as COMMITTEES
from builder.kinds.drawers import KINDS as DRAWERS
from builder.kinds.layers import KINDS as LAYERS
from builder.kinds.memory import KINDS as MEMORY
from builder.kinds.nearest import KINDS as NEAREST

KINDS = {kind.name: kind for kind in (*ARITHMETIC, *MEMORY, *LAYERS, *DRAWERS, *NEAREST, *COMMITTEES)}
