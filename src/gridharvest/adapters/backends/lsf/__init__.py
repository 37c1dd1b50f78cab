"""LSF's lsb.acct, and the JSON of `bjobs`."""
