"""The static structure of a project: modules, functions, classes and what names refer to."""
