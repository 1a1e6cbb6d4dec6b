"""The HTTP interface. Every request enters at `gateway`; `app` lists the routes."""
