"""Commands for the service: serve, worker, tokens and judge."""
