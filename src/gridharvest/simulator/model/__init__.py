"""What site and demand-response files hold, and the pools and spans of time that follow from it."""
