"""APEL job messages and Compute Accounting Records (CAR)."""
