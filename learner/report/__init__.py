"""How a model does on rows that it had not learned from, with a baseline beside every figure."""
