"""Domain adaptation from anonymous timelines (Niu et al.): export, mining, anchored skip-gram."""
