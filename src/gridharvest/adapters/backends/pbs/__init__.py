"""PBS Pro, OpenPBS and Torque: their accounting logs, and the JSON of `qstat`."""
