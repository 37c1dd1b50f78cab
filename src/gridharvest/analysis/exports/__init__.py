"""Write sites and jobs in other tools' formats."""
