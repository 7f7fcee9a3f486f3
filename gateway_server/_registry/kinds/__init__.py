"""The kinds of record, one in each file.

A new kind is a `Kind` in a new file here, a table with its migration, and a line in `Registry`.
"""
