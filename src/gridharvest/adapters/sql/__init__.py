"""SQL that several back ends share."""
