"""What requests and replies hold, with an example of each."""
