"""Handlers for torch.distributed."""
