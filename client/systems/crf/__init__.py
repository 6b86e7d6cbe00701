"""A linear-chain conditional random field: trained by CRFsuite, and run with NumPy."""
