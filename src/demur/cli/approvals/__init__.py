"""Commands for approvals and the keys that sign them."""
