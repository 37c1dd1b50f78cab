"""How fast CPU models, hosts and sites are, from the jobs that ran anyway."""
