"""Networks, and the parts that detectors are built from."""
