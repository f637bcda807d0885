"""How a proof gives up."""

REVIEW = "it needs an approval or a pair of models"


class UnprovedError(Exception):
    """Its text follows the file's path in a sentence: why there is no proof, and what would let it pass."""

    def __init__(self, why: str, remedy: str = REVIEW) -> None:
        super().__init__(f"{why}; {remedy}")
