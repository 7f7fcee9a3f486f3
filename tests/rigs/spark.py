from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/spark"
# Processes that live for seconds gain nothing from the optimising compiler.
QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def remainders(session):
    """A query with a shuffle."""
    groups = session.range(0, 100, 1, 2).selectExpr("id % 3 AS r").groupBy("r").count()
    return dict(map(tuple, groups.collect()))
