"""From the design to the facts that each switch should state."""
