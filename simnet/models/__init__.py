"""What is estimated, and against which baselines. One model a file."""
