"""All fitting. The only package that imports PyTorch or XGBoost."""
