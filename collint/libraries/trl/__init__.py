"""trl: its trainers are transformers Trainers."""
