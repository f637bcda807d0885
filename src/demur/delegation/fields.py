"""The evidence that a chain adds to an action. Lists run from the first message to the last."""

MESSAGE = "delegation.message"
"""The assessment that let each message be sent. Its id is the message's id."""
RECEIPT = "delegation.receipt"
"""The assessment that let each message be received."""
PROFILE = "delegation.profile"
EXPIRES = "delegation.expires"
NONCE = "delegation.nonce"
"""Only on the receipt of a message."""
BODY = "message.body"

CROSSES_PROFILE = "crosses_profile"
"""The trait of a message to an agent whose safety profile differs from any before it."""
