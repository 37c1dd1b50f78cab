"""gridharvest.yaml: its model, how it is found, and the template that `init` writes."""
