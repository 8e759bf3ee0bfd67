"""DeepSpeed: its engine and ZeRO."""
