"""Why the recorded jobs waited."""
