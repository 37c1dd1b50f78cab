"""The whole loop on synthetic logs whose true speeds are known."""
