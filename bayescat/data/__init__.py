"""Tables of trials: validation, reading and the simulated example."""
