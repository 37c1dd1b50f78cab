"""HTCondor and HTCondor-CE job history."""
