"""How often an application master speaks to the ResourceManager.

A request for a container leaves only with the next heartbeat. skein's master sends one every five
seconds while it wants nothing, or else at half of the expiry interval in its own Hadoop settings.
So it is given a shorter interval than the ResourceManager has.
"""

import os
import zipfile
from pathlib import Path
from typing import Any

import skein

SKEINS_OWN = 5

_JAR = "cluster-gateway-heartbeat.jar"
# Of the files that Hadoop reads from the class path, this alone would not hide one of the site's.
_RESOURCE = "hadoop-site.xml"
_SETTINGS = """<configuration><property>
<name>yarn.am.liveness-monitor.expiry-interval-ms</name><value>{}</value><final>true</final>
</property></configuration>"""


def heartbeat_files(directory: Path, period: float) -> dict[str, Any]:
    """Return what a master needs in its directory, whose jars are on its class path."""
    if period >= SKEINS_OWN:
        return {}
    path = directory / f"yarn-heartbeat-{period:g}.jar"
    if not path.exists():
        with zipfile.ZipFile(partial := path.with_suffix(f".{os.getpid()}"), "w") as jar:
            jar.writestr(_RESOURCE, _SETTINGS.format(round(2000 * period)))
        partial.replace(path)  # Replicas may share the directory.
    return {_JAR: skein.File(str(path.absolute()), type="file")}
