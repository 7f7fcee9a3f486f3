import sqlalchemy as sa


def record_statements(registry):
    """Return a list that from now on gets the text and row count of each SQL statement."""
    statements, engine = [], registry.store.database._engine
    sa.event.listen(
        getattr(engine, "sync_engine", engine),
        "after_cursor_execute",
        lambda _, cursor, statement, *rest: statements.append((statement, cursor.rowcount)),
    )
    return statements
