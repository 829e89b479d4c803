"""Asks Spark and Trino what Lakelet is asked in their dialects, and compares the answers."""
