"""Sign-in by OpenID Connect: `provider` speaks the protocol, and `admission` reads what it vouches for."""
