"""Why a model answers as it does: Shapley values of the user's columns, against rows that it has seen."""
