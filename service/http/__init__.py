"""The HTTP interface. A request takes the `fast_path`, or goes through the `gateway` to the `app`."""
