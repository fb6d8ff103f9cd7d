"""One person's side. Only reports leave it."""
