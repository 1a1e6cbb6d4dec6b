"""How a network is replaced while it serves: by a challenger, by a rescaling or by the guard."""
