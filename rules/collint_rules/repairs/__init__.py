"""The repairs that rules choose from. Each takes a `Scene` and returns a `Fix`, or raises `NoFix`.

The analysis says what communicates and what varies. Whether a rewrite suits the code round it is a
question of syntax, which is answered here.
"""
