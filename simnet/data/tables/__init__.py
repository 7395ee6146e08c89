"""Real data: a frame is read, checked once, turned into a design matrix, and laid on steps."""
