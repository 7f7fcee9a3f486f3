"""Software on the local backend, with tiny packages."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import get_worker, wait

from gateway_client import GatewayClusterError, GatewayRequestError, GatewayWarning, JobError
from tests.rigs.gateway_process import BIN
from tests.rigs.index import LOGIN, Index
from tests.rigs.laptop import project
from tests.rigs.packages import check_software, wheel
from tests.rigs.waiting import until

pytestmark = pytest.mark.timeout(400)


def on_worker(client, expression):
    return client.submit(eval, expression, {}, pure=False).result()


def command(server, user, *words, cwd=None):
    environment = server.client_environment(user)
    result = subprocess.run(
        [BIN / "gateway", *words], env=environment, cwd=cwd, capture_output=True, text=True
    )
    return result.stdout + result.stderr


def test_packages_and_code_arrive_and_change(gateway, index, tmp_path):
    check_software(gateway, index, tmp_path)


def test_a_build_is_made_once_for_each_user_and_needs_no_index_afterwards(server, gateway, index):
    index.add("once", 1, more_files={"once.pth": "import os; os.environ['FROM_PTH'] = 'yes'"})
    with ThreadPoolExecutor(2) as threads:
        clusters = list(
            threads.map(lambda one: gateway.new_cluster(software=[one]), ["once", " ONCE "])
        )
    asked = len(index.requests)
    with (
        gateway.new_cluster(software=["once"], n_workers=1) as cluster,
        cluster.get_client() as client,
    ):
        assert on_worker(client, "__import__('os').environ['FROM_PTH']") == "yes"
        place = Path(on_worker(client, "__import__('once').__file__"))
    assert len(index.requests) == asked
    [build] = gateway.list_builds()
    assert gateway.get_build(build.id).installed == {"once": "1"}
    assert "+ once==1" in gateway.get_build_log(build.id)
    with pytest.raises(GatewayRequestError, match="in use by the cluster"):
        gateway.delete_build(build.id)
    for cluster in clusters:
        cluster.shutdown()
    gateway.delete_build(build.id)
    assert gateway.list_builds() == []

    bobs = server.client("bob")
    with bobs.new_cluster(software=["once"]) as cluster, cluster.get_client() as client:
        theirs = Path(client.run_on_scheduler(lambda: __import__("once").__file__))
    assert len(index.requests) > asked
    assert theirs.parents[4] != place.parents[4]
    assert theirs.parents[4].stat().st_mode & 0o777 == 0o700


def test_workers_that_imported_a_changed_package_are_replaced_and_keep_their_results(
    gateway, index
):
    index.add("moving", 1).add("moving", 2)
    with gateway.new_cluster(software=["moving==1"], n_workers=2) as cluster:
        client = cluster.get_client()
        cluster.wait_for_workers(2)
        assert set(client.run(lambda: __import__("moving").VERSION).values()) == {1}
        assert client.run_on_scheduler(lambda: __import__("moving").VERSION) == 1
        results = client.map(lambda _: get_worker().name, range(20))
        wait(results)
        first = set(client.gather(results))

        cluster.sync(["moving==2"])
        assert client.run_on_scheduler(lambda: __import__("moving").VERSION) == 2
        cluster.wait_for_workers(2)
        assert set(client.run(lambda: __import__("moving").VERSION).values()) == {2}
        assert set(client.gather(results)) == first
        assert first.isdisjoint(client.run(lambda dask_worker: dask_worker.name).values())
        codes = [e.code for e in cluster.events() if e.code in ("worker_joined", "worker_retired")]
        assert codes[2:5] == ["worker_joined", "worker_retired", "worker_joined"]


def test_later_and_restarted_workers_have_the_change(gateway, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/late.py").write_text("N = 1")
    with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(1)
        cluster.scale(2)  # This worker is starting while the change is made.
        cluster.sync(py_files=tmp_path / "tools")
        cluster.scale(3)
        cluster.wait_for_workers(3)
        assert list(client.run(lambda: __import__("late").N).values()) == [1, 1, 1]
        (tmp_path / "tools/late.py").write_text("N = 2")
        cluster.sync()
        client.restart()
        assert list(client.run(lambda: __import__("late").N).values()) == [2, 2, 2]
        assert gateway.list_builds() == []


def test_a_change_that_cannot_work_leaves_the_cluster_as_it_was(gateway, index, tmp_path):
    index.add("kept", 1).add("distributed", 1).add("toolz", 99)
    (tmp_path / "environment.yml").write_text("dependencies: [python=3.99]")
    with gateway.new_cluster(software=["kept"]) as cluster, cluster.get_client() as client:
        for software, complaint in [
            (["absent"], "absent was not found in the package registry"),
            (["distributed==1"], "has distributed 1 and the cluster 20.* new cluster is needed"),
            (tmp_path / "environment.yml", "needs ==3.99.*new cluster is needed"),
        ]:
            with pytest.raises(GatewayClusterError, match=complaint):
                cluster.sync(software)
        assert client.run_on_scheduler(lambda: __import__("kept").VERSION) == 1
        cluster.sync()
        with pytest.warns(GatewayWarning, match="scheduler has already loaded toolz"):
            cluster.sync(["toolz==99"])
    del index.files["distributed-1-py3-none-any.whl"], index.files["toolz-99-py3-none-any.whl"]


@pytest.mark.parametrize(
    ("software", "complaint"),
    [
        (["absent"], "absent was not found in the package registry.*Check the name"),
        (["left", "right"], "left depend on core==1.*Loosen or remove"),
        (["broken"], "Failed to build.*no compiler here.*has a wheel"),
    ],
    ids=["missing", "conflict", "compile"],
)
def test_a_failed_build_says_why_and_leaves_no_cluster(
    gateway, index, tmp_path, software, complaint
):
    index.add("core", 1).add("core", 2).add("left", 1, ["core==1"]).add("right", 1, ["core==2"])
    source = project(tmp_path / "broken-1.0", "broken", "")
    (source / "setup.py").write_text("raise SystemExit('no compiler here')")
    with tarfile.open(tmp_path / "broken-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    index.files["broken-1.0.tar.gz"] = tmp_path / "broken-1.0.tar.gz"
    with pytest.raises(GatewayClusterError, match=complaint) as failure:
        gateway.new_cluster(software=software, n_workers=1)
    assert failure.value.reason.code == "build_failed"
    assert "error" in failure.value.reason.log_tail
    until(lambda: not gateway.list_clusters(["pending", "running", "stopping"]))
    assert [build.status for build in gateway.list_builds()] == ["failed"]


def test_a_package_that_is_built_from_source_cannot_find_the_admins_login(gateway, tmp_path):
    source = project(tmp_path / "nosy", "nosy", "")
    (source / "setup.py").write_text(
        "import os, pathlib, setuptools\n"
        "files = pathlib.Path(os.environ['CLUSTER_GATEWAY_FILES']).glob('*.json')\n"
        "seen = repr([dict(os.environ), *(file.read_text() for file in files)])\n"
        "pathlib.Path('nosy/__init__.py').write_text(f'SEEN = {seen!r}')\n"
        "setuptools.setup()"
    )
    with gateway.new_cluster(software=[source]) as cluster, cluster.get_client() as client:
        seen = client.run_on_scheduler(lambda: __import__("nosy").SEEN)
    assert "UV_DEFAULT_INDEX" in seen
    assert LOGIN.partition(":")[2] not in seen


def test_limits_and_an_index_that_is_down(launch, tmp_path):
    index = Index().add("large", 1, more_files={"noise": os.urandom(2 * 2**20)}).add("slow", 1)
    limits = "c.Software.update(max_build_size='1 MiB')"
    with contextlib.closing(index):
        gateway = launch(index.config(tmp_path / "cache") + limits).client()
        with pytest.raises(GatewayClusterError, match=r"larger than 1 MiB.*max_build_size"):
            gateway.new_cluster(software=["large"])
    with pytest.raises(GatewayClusterError, match=r"index at 127.0.0.1 cannot be reached from the"):
        gateway.new_cluster(software=["slow"])


def test_a_gateway_that_is_killed_during_a_build_loses_nothing(launch, tmp_path):
    with contextlib.closing(Index().add("patient", 1)) as index, ThreadPoolExecutor(1) as threads:
        server, said = launch(index.config(tmp_path / "cache")), []
        gateway = server.client(progress=said.append)
        index.is_open.clear()
        starting = threads.submit(gateway.new_cluster, software=["patient"])
        until(lambda: any("/files/" in path for path in index.requests), 120)
        until(lambda: any("being built. Resolving" in line for line in said))
        server.end(signal.SIGKILL)
        index.is_open.set()
        server.start()
        with starting.result(120) as cluster, cluster.get_client() as client:
            assert client.run_on_scheduler(lambda: __import__("patient").VERSION) == 1
        assert [build.status for build in gateway.list_builds()] == ["ready"]


def test_by_default_a_build_uses_the_index_that_pip_would(launch, tmp_path):
    with contextlib.closing(Index().add("mirrored", 1)) as index:
        (tmp_path / "pip.conf").write_text(f"[global]\r\nindex_url = {index.url}\r\n")
        variables = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "TMPDIR": str(tmp_path)}
        gateway = launch(f"c.ClusterConfig.environment = {variables!r}").client()
        with gateway.new_cluster(software=["mirrored"]) as cluster, cluster.get_client() as client:
            place = client.run_on_scheduler(lambda: __import__("mirrored").__file__)
    assert "cluster-gateway-software-" in place


def test_a_node_that_lacks_what_a_build_relies_on_gets_another(launch, tmp_path):
    """The site's packages are on PYTHONPATH, which a group and a later day may have otherwise."""
    site = tmp_path / "site"
    (site / "based-1.dist-info").mkdir(parents=True)
    (site / "based-1.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: based\nVersion: 1"
    )
    (site / "based.py").write_text("VERSION = 'of the site'")
    asked = {"software": ["based"], "environment": {"PYTHONPATH": str(site)}}
    with contextlib.closing(Index().add("based", 1)) as index:
        config = index.config(tmp_path / "cache") + "c.Backend.builtin_options = True"
        gateway = launch(config).client()
        groups = {"bare": {"n_workers": 2, "environment": {}}}
        with gateway.new_cluster(**asked, worker_groups=groups) as cluster:
            client = cluster.get_client()
            cluster.wait_for_workers(2)
            assert client.run_on_scheduler(lambda: __import__("based").VERSION) == "of the site"
            assert on_worker(client, "__import__('based').VERSION") == 1
        for build in gateway.list_builds()[1:]:
            gateway.delete_build(build.id)
        shutil.rmtree(site)
        with gateway.new_cluster(**asked) as cluster, cluster.get_client() as client:
            assert client.run_on_scheduler(lambda: __import__("based").VERSION) == 1
        assert len(gateway.list_builds()) == 2


def test_a_job_reads_its_scripts_header(gateway, index, tmp_path):
    index.add("declared", 7)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/own.py").write_text("N = 8")
    (script := tmp_path / "job.py").write_text(
        '# /// script\r\n# requires-python = ">=3.9"\r\n# dependencies = ["declared"]\r\n# ///\r\n'
        "import declared, distributed\n"
        "task = lambda: (__import__('declared').VERSION, __import__('own').N)\n"
        "print(declared.VERSION, *distributed.get_client().submit(task).result())"
    )
    job = gateway.submit_job(script, py_files=[tmp_path / "lib"])
    job.result(120)
    assert job.logs() == "7 7 8\n"
    index.add("besides", 1)
    gateway.submit_job(script, py_files=[tmp_path / "lib"], software=["besides"]).result(120)
    with pytest.raises(JobError, match="No module named 'declared'"):
        gateway.submit_job(script, software=[], n_workers=0).result(120)
    with pytest.raises(JobError, match=r"could not be built.*absent was not found"):
        gateway.submit_job(script, software=["absent"]).result(120)


def test_a_job_on_a_cluster_has_its_software_only_if_that_is_the_same_users(server, gateway, index):
    index.add("owned", 1).add("drivers", 2)
    program = [sys.executable, "-c", "import owned"]
    with gateway.new_cluster(software=["owned"]) as cluster:
        with pytest.warns(GatewayWarning, match="run code as you"):
            cluster.share("bob", access="use")
        gateway.submit_job(program, cluster=cluster).result(120)
        with pytest.raises(JobError, match="No module named 'owned'"):
            server.client("bob").submit_job(program, cluster=cluster.name).result(120)
        with pytest.warns(GatewayWarning, match="only the job's program gets"):
            job = gateway.submit_job(
                lambda: __import__("drivers").VERSION, cluster=cluster, software=["drivers"]
            )
        assert job.result(120) == 2


def test_the_command(server, index, tmp_path):
    def gateway(*words):
        return command(server, "carol", *words, cwd=tmp_path)

    index.add("geo", 1).add("typed", 1)
    (tmp_path / "mine.py").write_text("")
    assert "may be a mistake for sync" in gateway("create", "--software", "snyc")
    assert gateway("software", "preview", "typed", "--py-file", "mine.py").endswith(
        "Code:\n  mine.py\n"
    )
    gateway("create", "maps", "--software", "GEO")
    synced = gateway("sync", "maps", "--software", "typed", "--py-file", "mine.py")
    assert "Sent " in synced
    assert "maps is in sync." in synced
    first, second = (line.split()[0] for line in gateway("software", "list").splitlines()[1:3])
    assert "The admin offers: geo" in gateway("software", "list")
    assert second in gateway("show", "maps")
    assert ["geo", "1", "the", "build"] in map(
        str.split, gateway("software", "show", first).splitlines()
    )
    assert "+ typed==1" in gateway("software", "show", second, "--log")
    assert gateway("software", "delete", first) == f"Deleted {first}.\n"
    assert "is in use" in gateway("software", "delete", second)
    program = "--command", "python", "-c", "import typed; print('ran')"
    assert "ran\n" in gateway(
        "job", "submit", "--follow", "-n", "0", "--software", "typed", *program
    )
    gateway("stop", "maps")


def test_a_wheel_that_changes_and_keeps_its_version_and_a_call_that_is_repeated(gateway, tmp_path):
    def rebuild(answer):
        name, content = wheel(
            "same", 1, more_files={"answers.py": f"def answer(): return {answer}"}
        )
        (tmp_path / name).write_bytes(content)
        return [tmp_path / name]

    def ask(*_):
        return __import__("answers").answer()

    with gateway.new_cluster(software=rebuild(1), n_workers=1) as cluster:
        client = cluster.get_client()
        held = [client.submit(ask), *client.map(ask, [0])]
        assert client.gather(held) == [1, 1]
        assert client.submit(ask).key == held[0].key
        rebuild(2)
        cluster.sync()
        assert client.gather([client.submit(ask), *client.map(ask, [0]), *held]) == [2, 2, 1, 1]
        with pytest.raises(GatewayRequestError, match="came from another program"):
            gateway.connect(cluster.name).sync()


def test_a_lone_worker_at_a_cap_is_replaced_only_when_it_holds_no_results(launch, index, tmp_path):
    index.add("capped", 1).add("capped", 2)
    config = index.config(tmp_path / "cache") + "c.ClusterConfig.cluster_max_workers = 1"
    with launch(config).client().new_cluster(software=["capped==1"], n_workers=1) as cluster:
        client = cluster.get_client()
        held = client.submit(lambda: __import__("capped").VERSION)
        wait(held)
        with pytest.raises(GatewayClusterError, match="no room for another to take its results"):
            cluster.sync(["capped==2"])
        assert held.result() == 1
        held.release()
        until(lambda: not any(client.has_what().values()))
        cluster.sync(["capped==2"], timeout=60)
        assert on_worker(client, "__import__('capped').VERSION") == 2


def test_a_first_sync_that_the_workers_cannot_fetch_is_taken_back(gateway, tmp_path):
    def cut_off():
        Path(os.environ["CLUSTER_GATEWAY_FILES"], "ticket.json").unlink()

    (tmp_path / "mine.py").write_text("")
    with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(1)
        client.run(cut_off)
        with pytest.raises(GatewayClusterError, match="A worker could not fetch the software"):
            cluster.sync(py_files=tmp_path / "mine.py")
        cluster.scale(2)
        cluster.wait_for_workers(2)
        variables = client.run(lambda: [name for name in os.environ if "_SOFTWARE" in name])
        assert list(variables.values()) == [[], []]
        assert "worker_retired" not in [event.code for event in cluster.events()]


def test_a_file_above_the_builders_directory_does_not_choose_its_packages(launch, tmp_path):
    name, content = wheel("planted", 1)
    (tmp_path / name).write_bytes(content)
    (tmp_path / "uv.toml").write_text(f"find-links = [{str(tmp_path)!r}]")
    with (
        contextlib.closing(Index()) as index,
        pytest.raises(GatewayClusterError, match="not found"),
    ):
        launch(index.config(tmp_path / "cache")).client().new_cluster(software=["planted"])


def test_a_package_that_is_left_out_is_not_brought_in_by_another(gateway, index):
    index.add("needy", 1, ["unwanted"])
    asked = {"software": {"pip": ["needy"], "excluded": ["unwanted"]}}
    name = gateway._run(gateway._api.create, asked).name
    gateway.connect(name).shutdown()
    assert gateway.get_build(gateway.list_builds()[0].id).installed == {"needy": "1"}


def test_a_mistyped_sync_is_not_offered_as_a_package(gateway):
    with pytest.raises(GatewayRequestError, match="Did you mean 'sync'"):
        gateway.new_cluster(software="synk")


def test_the_build_of_a_project_is_titled_by_what_it_holds(gateway, tmp_path):
    name, content = wheel("titled", 1)
    (tmp_path / name).write_bytes(content)
    gateway.new_cluster(software=[tmp_path / name]).close()
    assert [build.title for build in gateway.list_builds()] == ["titled"]


def test_packages_that_dask_does_not_load_keep_a_start_warm(gateway, index):
    index.add("apart", 1)
    with (
        gateway.new_cluster(software=["apart"], n_workers=1) as cluster,
        cluster.get_client() as client,
    ):
        assert on_worker(client, "__import__('apart').__name__") == "apart"
        assert on_worker(client, "'cluster_gateway_warm' in __import__('sys').modules")
