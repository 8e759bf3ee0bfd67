"""One file for each rule. The registry finds the `RULE` of every module here."""
