"""Every row and label that a model has accepted, and how a model is learned again from them."""
