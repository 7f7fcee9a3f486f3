"""Counts the words of a text. Run it with: gateway job submit words.yaml --follow"""

import json
import os
import sys
from pathlib import Path

from pyspark import SparkContext

spark = SparkContext()
lines = spark.parallelize(Path(sys.argv[1]).read_text().splitlines())
counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(lambda a, b: a + b)
[(word, count)] = counts.top(1, key=lambda pair: pair[1])
print(f"The commonest word is {word!r}, {count} times.")
Path(os.environ["CLUSTER_GATEWAY_RESULT"]).write_text(json.dumps({word: count}))
