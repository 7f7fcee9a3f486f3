from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/spark"
# For processes that live for seconds: no optimising compiler, and no verifying of classes.
QUICK_JVM = {
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
}


def remainders(session):
    """A query with a shuffle."""
    groups = session.range(0, 100, 1, 2).selectExpr("id % 3 AS r").groupBy("r").count()
    return dict(map(tuple, groups.collect()))
