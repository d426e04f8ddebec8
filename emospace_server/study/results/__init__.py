"""Study results: exported tables, statistics and the report."""
