class SpecError(ValueError):
    """A spec that cannot be parsed or built. The message is one line, meant for its author."""
