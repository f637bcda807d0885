"""The capability paradox: whether a more able auditor makes a system of agents less safe."""
