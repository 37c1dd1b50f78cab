"""The statistical model behind every speed and finding."""
