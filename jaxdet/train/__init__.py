"""The sharded step, the loop and checkpoints."""
