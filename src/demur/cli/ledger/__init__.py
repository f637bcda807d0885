"""Commands that check and look after the ledger."""
