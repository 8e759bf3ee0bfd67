"""What collint knows about libraries: one folder each, found by being here.

A folder holds TOML specs, and Python handlers for what data cannot say. See docs/models.md.
"""
