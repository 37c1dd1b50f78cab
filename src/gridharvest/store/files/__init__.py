"""The store as a file: who has it open, how it is copied, and what lies beside it."""
