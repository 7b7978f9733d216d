"""NetBox: `pull` brings its devices and cabling into the inventory, and `push` records what is allocated there."""
