"""Values that the store works out from other records. They stand beside the reported ones, never in their place."""
