"""Time series: databases of them, long recordings, and distances with no database."""
