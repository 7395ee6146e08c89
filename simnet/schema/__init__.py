"""What every layer shares: the base of all settings, units, errors and seeds."""
