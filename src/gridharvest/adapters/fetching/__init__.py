"""What sources share in getting records from a file, a command or a server."""
