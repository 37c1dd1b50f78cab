"""Turn each back end's records into the common job record."""
