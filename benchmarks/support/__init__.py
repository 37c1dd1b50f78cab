"""What the benchmarks share: inputs, and ways to measure."""
