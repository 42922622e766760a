"""The Save tab."""
