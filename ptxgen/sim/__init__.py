"""A PTX interpreter that serves as a backend where there is no GPU."""
