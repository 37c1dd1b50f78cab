"""Files of any format that `import` reads, as a live source."""
