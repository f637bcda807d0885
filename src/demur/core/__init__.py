"""The gate's vocabulary and its one decision function. No I/O and no clock."""
