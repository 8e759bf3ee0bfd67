"""The abstract values and effects: small domains, each with an order and a join."""
