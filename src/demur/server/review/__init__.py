"""What people do with the gate's decisions: the queue, verdicts, audits, and learning from them."""
