"""Why two hosts can or cannot talk: the analysis of the read-back, for single ports instead of tenants."""
