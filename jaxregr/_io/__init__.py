"""Files: data tables in, saved results in and out."""
