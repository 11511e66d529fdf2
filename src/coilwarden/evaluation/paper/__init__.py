"""The experiments and claims of Wang et al. 2024."""
