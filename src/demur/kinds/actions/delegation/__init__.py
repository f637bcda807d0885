"""Messages between agents, the authority that they carry, and who answers for it. See docs/reference/delegation.md."""
