"""What the operator asks for: the inventory's files, their rules, and the IDs allocated to them."""
