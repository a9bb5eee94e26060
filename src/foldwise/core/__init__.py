"""What every layer shares: verbs, values, tables, modes, tuning marks and protocols."""
