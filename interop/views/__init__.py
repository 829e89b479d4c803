"""The tables and the queries of test_views.py."""
