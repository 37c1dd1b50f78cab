"""The power figures of a site file, from the energy that its jobs recorded or else from elsewhere."""
