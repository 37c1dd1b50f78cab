"""A site model from the site's own rules."""
