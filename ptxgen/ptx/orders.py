"""The scopes and orders of the memory model."""

SCOPES = ("cta", "cluster", "gpu", "sys")  # narrowest first
ACQUIRING = ("acquire", "acq_rel", "sc")
RELEASING = ("release", "acq_rel", "sc")
