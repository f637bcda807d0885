"""Commands for a case of any kind: assess, explain and read."""
