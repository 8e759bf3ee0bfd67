"""MONAI."""
