"""The mechanism and the budget that every report passes."""
