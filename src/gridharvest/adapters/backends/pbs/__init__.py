"""PBS Pro, OpenPBS and Torque accounting logs."""
