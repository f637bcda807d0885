"""How a look-up explains a near miss."""


class ShortfallError(Exception):
    """The source answered, and what it holds is not quite an approval. Unlike a failure, this blocks nothing."""
