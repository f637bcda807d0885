"""Code and infrastructure changes to cases. The code, its comments and its message are all untrusted."""
