"""The provider's side. It sees target events and randomized reports, nothing else."""
