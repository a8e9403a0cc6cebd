"""Results for a co-author: one HTML page, with its tables and figures as files."""
