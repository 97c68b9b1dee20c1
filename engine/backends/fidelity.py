"""How far a backend may stray when it is tried: half of the fidelity gate, so that other texts keep inside it."""

MOST_KL = 2.5e-5  # the mean over positions
MOST_ERROR = 0.01  # of any probability
