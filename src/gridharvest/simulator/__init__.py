"""Site model, engine, policies, power and demand response. Arrays in, arrays out."""
