"""Monthly HS23-hours of each site and VO, as the summary messages that APEL loads."""
