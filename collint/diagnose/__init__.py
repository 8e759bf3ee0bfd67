"""`collint diagnose`: from what a hung job left behind to the line where its ranks parted."""
