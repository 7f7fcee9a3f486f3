"""The kinds of record, each in a file or folder of its own.

A new kind is a `Kind` in a new file here, a table with its migration, and a line in `Registry`.
"""
