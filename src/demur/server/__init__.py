"""The resident gate: decisions over HTTP. Only `app` and `running` need the server extra."""
