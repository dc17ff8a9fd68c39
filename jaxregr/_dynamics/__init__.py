"""Finding a system of differential equations behind time series."""
