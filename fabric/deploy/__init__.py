"""Everything that touches devices: collecting, planning and pushing."""
