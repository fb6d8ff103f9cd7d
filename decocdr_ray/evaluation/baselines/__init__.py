"""The methods that the product is compared with."""
