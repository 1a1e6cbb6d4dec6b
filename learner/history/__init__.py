"""Every row and label that a model has accepted."""
