"""Proofs, file by file, that a change does nothing. Whatever is in doubt is not proved."""
