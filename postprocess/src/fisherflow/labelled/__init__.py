"""Results as xarray objects. No other part of the package imports xarray."""
