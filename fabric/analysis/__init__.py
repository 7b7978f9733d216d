"""Who can deliver a packet to whom, worked out from the model alone.

Wherever a device's behaviour is in doubt, the analysis takes the reading that reaches further, so it can
raise a false alarm but should not miss a path. What is marked `sure` holds under every reading, and only
that counts when we ask whether a tenant is connected.
"""
