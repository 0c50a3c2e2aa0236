"""Reading, merging and validating a fleet's declaration. Nothing here imports pyinfra."""
