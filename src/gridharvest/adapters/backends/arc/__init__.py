"""The accounting database of an ARC CE."""
