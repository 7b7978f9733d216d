"""Vendor-neutral device state. The compiler writes it, parsers recover it, the analysis reads it."""
