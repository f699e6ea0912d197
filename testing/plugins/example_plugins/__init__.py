"""Example extensions. docs/extending.md describes them."""
