"""Code owners' reviews on GitHub, as approvals."""
