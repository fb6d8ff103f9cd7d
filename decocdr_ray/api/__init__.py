"""The Python API. Torch and Ray are imported only by the calls that need them."""
