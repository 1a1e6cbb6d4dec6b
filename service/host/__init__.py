"""What makes a Model a durable, concurrent, self-improving service. `host.Host` is the way in."""
