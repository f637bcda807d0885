"""What demur keeps, and must be able to prove: the ledger, and approvals with the keys that sign them."""
