"""accelerate: its Accelerator, plugins and prepared loaders."""
