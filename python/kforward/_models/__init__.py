"""One estimator, composed of a body (linear, network or GP) and outputs (targets or labels)."""
