"""The service: decisions, batches and reviews over HTTP."""
