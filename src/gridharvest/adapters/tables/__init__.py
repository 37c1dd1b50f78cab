"""Read tables as people and spreadsheets really save them. Every CSV file of any kind goes through here."""
