"""The small files that people supply beside their logs, and the CSV files that they get back."""
