"""Grid Engine's accounting file, and what `qacct -j` prints of it."""
