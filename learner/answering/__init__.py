"""What becomes of the network's answer: its bounds and interval, its score, and the watch for drift."""
