"""A site model from where its jobs ran, for a site that states no rules."""
