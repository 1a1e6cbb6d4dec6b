"""Searches for a relation between columns of few values, and says what that search has cost."""
