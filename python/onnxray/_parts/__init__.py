"""Models that ship as several files: cutting their graph, and running the parts together."""
