"""How a model is made anew from its history: for a revision, or because another engine stored it."""
