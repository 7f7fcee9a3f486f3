"""Real Spark on the local backend."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pyspark.sql.functions import udf

from gateway_agent.spark.keys import Keys
from gateway_agent.spark.load import Load
from gateway_agent.spark.pages import Pages
from gateway_client import GatewayClusterError, GatewayRequestError
from tests.rigs.chromium import chromium
from tests.rigs.gateway_process import BIN, GatewayProcess
from tests.rigs.heard import heard
from tests.rigs.spark import EXAMPLES, QUICK_JVM, remainders
from tests.rigs.trees import paths_below
from tests.rigs.waiting import until

pytestmark = [pytest.mark.timeout(600), pytest.mark.filterwarnings("ignore::FutureWarning")]

CONFIG = f"""
c.Backend.builtin_options = True
c.LocalBackend.gpus = 2
c.UnsafeLocalBackend.warm_start = False
c.ClusterConfig.environment = {QUICK_JVM}
c.ClusterConfig.adaptive_period = 30
"""
MAIN = """
import org.apache.spark.*;
import org.apache.spark.api.java.*;
import java.nio.file.*;
import java.util.List;

public class Main {
    public static void main(String[] arguments) throws Exception {
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
            String seen = spark.parallelize(List.of(arguments[0]), 1).map(word -> String.join("|",
                Library.loud(word), System.getenv("MOOD"),
                Files.readString(Path.of(SparkFiles.get("note.txt"))),
                "" + TaskContext.get().resourcesJMap().get("gpu").addresses().length)).first();
            seen += "|" + spark.resources().get("gpu").addresses().length;
            Files.writeString(Path.of(System.getenv("CLUSTER_GATEWAY_RESULT")), seen);
        }
    }
}
"""
LIBRARY = "public class Library { public static String loud(String s) { return s + '!'; } }"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = GatewayProcess(tmp_path_factory.mktemp("spark"), CONFIG).start()
    yield server
    server.close()


def http_status(port):
    """None if it speaks something else: it then hangs up, because we have closed our end."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /json/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionError):
            line = connection.makefile("rb").readline()
            return int(line.split()[1]) if line.startswith(b"HTTP/") else None


class TestOneCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, server, tmp_path_factory):
        site = tmp_path_factory.mktemp("site")
        (site / "spark-defaults.conf").write_text(
            f"spark.sql.warehouse.dir {site}/tables\nspark.redaction.regex nothing\n"
            "spark.worker.cleanup.interval 1"
        )
        settings = {
            "spark.sql.shuffle.partitions": 2,
            "spark.app.note": "a=b \\ é\nc",
            # Half of the worker is left for jobs.
            "spark.executor.cores": 1,
            "spark.dynamicAllocation.maxExecutors": 1,
            "spark.dynamicAllocation.executorIdleTimeout": "1h",
            "spark.dynamicAllocation.shuffleTracking.timeout": "1h",
        }
        options = {"worker_cores": 2, "environment": QUICK_JVM | {"SPARK_CONF_DIR": str(site)}}
        with server.client().new_cluster(options, engine=" Spark ", spark_conf=settings) as cluster:
            yield cluster
        until(lambda: not server.members())

    @pytest.fixture
    def keys(self, server, cluster):
        return Keys.of(server.client().get_cluster(cluster.name).tls_key)

    def test_a_query_makes_it_grow_and_its_session_outlives_a_killed_gateway(
        self, server, cluster, recwarn
    ):
        session = cluster.get_spark_session()
        with ThreadPoolExecutor() as threads:
            query = threads.submit(remainders, session)
            try:
                [message] = until(lambda: heard(recwarn), 200)
            finally:
                cluster.adapt(0, 1)
        assert "no workers, and none are asked for" in message
        assert query.result() == {0: 34, 1: 33, 2: 33}
        cluster.scale(1)
        assert session.conf.get("spark.app.note") == "a=b \\ é\nc"
        assert session.conf.get("spark.sql.warehouse.dir").endswith("/tables")
        session.range(3).createTempView("kept")
        server.end(signal.SIGKILL)
        server.start()
        doubled = session.table("kept").select(udf(lambda x: 2 * x, "long")("id"))
        assert [row[0] for row in doubled.collect()] == [0, 2, 4]
        with pytest.raises(GatewayRequestError, match="Use get_spark_session"):
            cluster.get_client()

    def test_what_executors_use_is_measured(self, server, cluster):
        def is_measured():
            history = server.client().get_use(cluster.name).workers
            return history and all(any(history.series[n]) for n in ("cpu", "finished", "cores"))

        cluster.scale(1)
        assert remainders(cluster.get_spark_session())
        until(is_measured, 120)

    def test_the_agent_sees_which_worker_computes(self, server, cluster, keys, tmp_path):
        def hold(row):
            until_released = f"until [ -e '{tmp_path}/go' ]; do sleep 0.1; done"
            return subprocess.call(["sh", "-c", until_released])

        [master] = [p for p in server.members("scheduler") if "--webui-port" in p.cmdline()]
        pages = Pages(f"127.0.0.1:{master.cmdline()[-1]}", keys)
        query = cluster.get_spark_session().range(0, 1, 1, 1).select(udf(hold, "long")("id"))
        with ThreadPoolExecutor() as threads:
            rows = threads.submit(query.collect)
            try:
                until(lambda: Load(pages).workers[f"{cluster.name}-worker-1"].tasks == 1, 200)
                assert (Load(pages).wanted_cores, Load(pages).is_busy) == (1, True)
            finally:
                (tmp_path / "go").touch()
        assert rows.result()[0][0] == 0
        until(lambda: not Load(pages).is_busy)

    def test_an_executors_output_is_cut_to_its_end(self, server, cluster):
        def flood(row):
            return subprocess.call(["sh", "-c", "yes $(seq 300) | head -c 50M; echo; echo done"])

        cluster.scale(1)
        cluster.get_spark_session().range(0, 1, 1, 1).select(udf(flood, "long")("id")).collect()

        def kept():
            with contextlib.suppress(FileNotFoundError):  # The worker is rolling them.
                files = paths_below(server.directory, "executors/*/*/stderr*")
                output = b"".join(file.read_bytes() for file in files)
                return len(output) if b"\ndone\n" in output else None

        assert 23 * 2**20 < until(kept) <= 32 * 2**20

    def test_a_callable_whose_executors_cannot_start_fails_with_their_output(self, server, cluster):
        def count():
            from pyspark.sql import SparkSession

            return SparkSession.builder.getOrCreate().sparkContext.range(3).count()

        settings = {"spark.executor.extraJavaOptions": "-javaagent:/nowhere.jar"}
        report = server.client().submit_job(count, cluster=cluster, spark_conf=settings).wait(500)
        assert report.reason.code == "executors_failed"
        assert "manifest missing : /nowhere.jar" in report.reason.log_tail
        assert report.reason.message.startswith("Error opening zip file or JAR manifest missing")

    def test_an_ended_applications_files_go_after_an_hour_and_a_running_ones_stay(self, server):
        """The ended one is the job above."""
        connect, ended = paths_below(server.directory, "executors/app-*")

        def age():
            for path in [connect, *connect.rglob("*"), ended, *ended.rglob("*")]:
                os.utime(path, (time.time() - 3700,) * 2)

        def is_gone():
            with contextlib.suppress(FileNotFoundError):
                age()  # Each time, because its last executor may still have been writing.
            return not ended.exists()

        until(is_gone)
        assert list(connect.glob("*/stderr"))

    def test_a_shell_script_finds_spark_submit(self, server, cluster, tmp_path):
        (tmp_path / "run").write_text(
            '#!/bin/sh\ncommand -v spark-submit\ngrep master= "$SPARK_CONF_DIR"/*'
        )
        job = server.client().submit_job(tmp_path / "run", cluster=cluster)
        assert job.wait(200).status == "done"
        assert "/spark-submit\nspark.master=spark" in job.logs()

    def test_a_failed_job_leads_with_its_exception(self, server, cluster, tmp_path):
        (script := tmp_path / "fails.py").write_text("{}['day']")
        reason = server.client().submit_job(script, cluster=cluster).wait(200).reason
        assert reason.message.startswith("KeyError: 'day'. "), reason

    def test_a_missing_main_class_is_named_and_not_retried(self, server, cluster, tmp_path):
        zipfile.ZipFile(jar := tmp_path / "empty.jar", "w").close()
        job = server.client().submit_job(jar, main_class="Mian", cluster=cluster, retries=1)
        [attempt] = job.wait(200).attempts
        assert attempt.reason.message.startswith("Error: Failed to load class Mian.")

    def test_a_session_can_also_pass_through_by_its_server_name(self, server, cluster):
        with server.client(resumable=False).connect(cluster.name) as other:
            assert other.get_spark_session().sql("SELECT 7").first()[0] == 7

    def test_its_pages_work_in_a_browser_and_show_no_secret(self, cluster, keys):
        errors = []
        with chromium() as browser:
            page = browser.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(cluster.dashboard_link)
            assert f"{cluster.name}-worker-1" in page.content()
            page.click("text=Spark Connect")
            page.click("a:text('Executors')")
            page.wait_for_selector("#active-executors-table td:text('driver')")
            page.click("a:text('Environment')")
            assert page.url.startswith(cluster.dashboard_link)
            page.wait_for_selector("text=spark.authenticate.secret", state="attached")
            assert not any(key in page.content() for key in keys)
        assert errors == []

    def test_no_port_serves_a_stranger_and_no_command_line_has_a_secret(self, server, keys):
        ports = set()
        for process in server.members():
            with contextlib.suppress(psutil.NoSuchProcess):  # Python's workers come and go.
                assert not any(key in word for key in keys for word in process.cmdline())
                listening = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
                assert all(c.laddr.ip.endswith("127.0.0.1") for c in listening)
                ports |= {c.laddr.port for c in listening}
        # The pages of the master, the worker and the application.
        assert [status for port in ports if (status := http_status(port))] == [403] * 3

    def test_connect_wants_its_token_even_on_loopback(self, server, cluster):
        from pyspark.sql.connect.session import SparkSession

        [settings] = paths_below(server.directory, "application/spark-defaults.conf")
        port = settings.read_text().partition("grpc.binding.port=")[2].split()[0]
        socket.create_connection(("127.0.0.1", int(port))).close()
        with pytest.raises(Exception, match=r"UNAUTHENTICATED|No authentication token"):
            SparkSession.builder.remote(f"sc://127.0.0.1:{port}").create().sql("SELECT 1")

    def test_it_shrinks_and_a_session_fails_at_once_after_its_end(self, server, cluster):
        session = cluster.get_spark_session()
        cluster.scale(0)
        until(lambda: not server.members("worker"))
        assert "worker_retired" in [event.code for event in cluster.events()]
        server.client().stop_cluster(cluster.name)
        until(lambda: session.is_stopped)
        with pytest.raises(Exception, match="No active Spark session"):
            session.sql("SELECT 1")


def test_a_manifest(server):
    command = [BIN / "gateway", "job", "submit", EXAMPLES / "words.yaml", "--follow"]
    output = subprocess.check_output(command, env=server.client_environment(), text=True)
    assert "The commonest word is 'the', 3 times." in output
    job = server.client().get_job("words")
    assert json.loads(job.result()) == {"the": 3}
    until(lambda: not server.members())


def test_a_jar_with_dependencies_settings_and_gpus(server, tmp_path):
    import pyspark

    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    (tmp_path / "Main.java").write_text(MAIN)
    (tmp_path / "Library.java").write_text(LIBRARY)
    run("javac", "-proc:none", "-cp", f"{pyspark.__path__[0]}/jars/*", "Main.java", "Library.java")
    run("jar", "cf", "main.jar", "Main.class")
    run("jar", "cf", "library.jar", "Library.class")
    job = server.client().submit_job(
        tmp_path / "main.jar",
        ["--say $(this)"],
        main_class="Main",
        jars=tmp_path / "library.jar",
        files={"note.txt": b"noted"},
        spark_conf={"spark.executorEnv.MOOD": "calm", "spark.task.resource.gpu.amount": 1},
        worker_gpus=1,
        driver_gpus=1,
    )
    assert job.result(500) == b"--say $(this)!|calm|noted|1|1"


def test_a_missing_spark_is_named(server):
    with pytest.raises(GatewayClusterError, match="There is no Spark in /nowhere"):
        server.client().new_cluster(engine="spark", environment={"SPARK_HOME": "/nowhere"})


def test_a_query_uses_the_users_package_and_code(launch, index, tmp_path):
    index.add("sparkling", 5)
    (tmp_path / "mine.py").write_text("ANSWER = 37")
    gateway = launch(CONFIG + index.config(tmp_path / "cache")).client()
    asked = {"software": ["sparkling"], "py_files": [tmp_path / "mine.py"], "n_workers": 1}
    with gateway.new_cluster(engine="spark", **asked) as cluster:
        spark = cluster.get_spark_session()
        add = udf(lambda _: __import__("sparkling").VERSION + __import__("mine").ANSWER, "int")
        assert spark.range(1).select(add("id")).first()[0] == 42
        with pytest.raises(GatewayClusterError, match="Spark cluster cannot change its software"):
            cluster.sync()
