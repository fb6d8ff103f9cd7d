"""Cross-domain recommendation that leaves local data on the device."""
