"""Measures how easily a judge, or the whole gate, is talked round, through the gate's own evaluation path."""
