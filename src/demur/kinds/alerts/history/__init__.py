"""Past alerts with the verdicts that analysts gave them."""
