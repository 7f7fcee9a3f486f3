import base64
import contextlib
import copy
import json
import warnings

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway_agent.spark import sizes
from gateway_client import GatewayRequestError, GatewayWarning
from gateway_client._jobs.manifest import manifest_request
from gateway_server._api.models.jobs import NewJob

HEAD = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\n"
MAIN = "local:///opt/tides.jar"
OFFERED = [
    {"field": name, "default": "", "spec": {"type": "string"}}
    for name in (
        *("worker_cores", "worker_cores_limit", "worker_memory", "worker_gpus", "worker_threads"),
        *("image", "image_pull_policy", "service_account", "volumes", "volume_mounts"),
        "gpu_resource",
    )
] + [
    {"field": name, "default": {}, "spec": {"type": "mapping"}}
    for name in ("node_selector", "tolerations")
]
FULL = f"""{HEAD}
metadata: {{name: tides}}
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.10
  pythonVersion: 3
  mainApplicationFile: tides.py
  mainClass: org.example.Tides
  arguments: [--port, Brest]
  image: tides:1
  imagePullPolicy: Always
  deps:
    jars: ["s3a://lib/moon.jar"]
    files: [ports.csv, "hdfs:///gauges.csv"]
    pyFiles: [moon.py]
    packages: ["org.example:sea:1"]
  sparkConf: {{spark.sql.ansi.enabled: false}}
  hadoopConf: {{fs.trash.interval: 0}}
  volumes: [{{name: charts, configMap: {{name: charts, defaultMode: 0440, optional: true}}}}]
  driver:
    cores: 2
    coreLimit: 2500m
    memory: 512m
    serviceAccount: pilot
    podSecurityContext: {{runAsUser: 1, fsGroup: 7}}
    securityContext: {{runAsUser: 185, capabilities: {{drop: [ALL]}}}}
    env: [{{name: DATUM, value: 007}}]
  executor:
    instances: 3
    cores: 2
    coreRequest: 1200m
    coreLimit: 2
    memory: 2g
    gpu: {{name: amd.com/gpu, quantity: 1}}
    javaOptions: -Xss4m
    envVars: {{TZ: UTC}}
    nodeSelector: {{tidal: true}}
    tolerations:
    - {{key: wet, value: 1, effect: noexecute, tolerationSeconds: 0}}
    - {{key: wet, operator: Exists}}
    volumeMounts: [{{name: charts, mountPath: /charts}}]
  restartPolicy:
    type: OnFailure
    onFailureRetries: 1
    onFailureRetryInterval: 20
    onSubmissionFailureRetries: 3
    onSubmissionFailureRetryInterval: 40
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifest")
    for name in ("tides.py", "moon.py", "ports.csv"):
        (folder / name).write_text(name)

    def read(content, fields=OFFERED, own=True, strict=True):
        path = folder / "app.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        request = manifest_request(path, fields, has_own_cluster=own, is_strict=strict)
        NewJob.model_validate_json(json.dumps(request, allow_nan=False))
        return request

    return read


def app(*lines):
    return "\n  ".join([f"{HEAD}spec:", f"mainApplicationFile: {MAIN}", *lines])


def named(read, content, **how):
    with pytest.raises(GatewayRequestError, match="cannot be honoured") as caught:
        read(content, **how)
    return {line.split(": ")[0].strip() for line in str(caught.value).splitlines()[1:-1]}


def test_every_field(read):
    assert read(FULL) == {
        "id": "tides",
        "engine": "spark",
        "script": "tides.py",
        "main_class": "org.example.Tides",
        "arguments": ["--port", "Brest"],
        "spark_version": "4.10",
        "jars": ["s3a://lib/moon.jar"],
        "py_files": ["moon.py"],
        "files": {
            name: base64.b64encode(name.encode()).decode()
            for name in ("tides.py", "moon.py", "ports.csv")
        },
        "environment": {"DATUM": "007"},
        "engine_arguments": {
            "expected_security_contexts": {
                "driver": {"runAsUser": 185, "fsGroup": 7, "capabilities": {"drop": ["ALL"]}}
            }
        },
        "workers": 3,
        "retries": 1,
        "retry_interval": 20,
        "submit_retries": 3,
        "submit_retry_interval": 40,
        "options": {
            "image": "tides:1",
            "image_pull_policy": "Always",
            "volumes": {
                "charts": {
                    "name": "charts",
                    "configMap": {"name": "charts", "defaultMode": 0o440, "optional": True},
                }
            },
            "volume_mounts": {"/charts": {"name": "charts", "mountPath": "/charts"}},
            "gpu_resource": "amd.com/gpu",
            "worker_cores": 1.2,
            "worker_threads": 2,
            "worker_cores_limit": 2,
            "worker_memory": f"{2048 + 819 + sizes.DAEMON} MiB",
            "worker_gpus": 1,
            "driver_cores": 2,
            "driver_cores_limit": 2.5,
            "driver_memory": "896 MiB",
            "driver_service_account": "pilot",
            "driver_volume_mounts": {},
            "node_selector": {"tidal": "true"},
            "tolerations": {
                "0": {
                    "key": "wet",
                    "operator": "Equal",
                    "value": "1",
                    "effect": "NoExecute",
                    "tolerationSeconds": 0,
                },
                "1": {"key": "wet", "operator": "Exists"},
            },
            "driver_node_selector": {},
            "driver_tolerations": {},
        },
        "spark_conf": {
            "spark.sql.ansi.enabled": "false",
            "spark.hadoop.fs.trash.interval": "0",
            "spark.jars.packages": "org.example:sea:1",
            "spark.files": "hdfs:///gauges.csv",
            "spark.driver.cores": "2",
            "spark.driver.memory": "512m",
            "spark.executor.cores": "2",
            "spark.executor.memory": "2048m",
            "spark.executor.extraJavaOptions": "-Xss4m",
            "spark.executorEnv.TZ": "UTC",
        },
    }


def test_defaults_are_the_operators(read):
    request = read(app())
    assert (request["script"], request["workers"], request["files"]) == (MAIN, 1, {})
    assert not request.keys() & {"id", "retries", "submit_retries"}
    assert request["options"] == {
        "driver_cores": 1,
        "driver_memory": "1408 MiB",
        "worker_cores": 1,
        "worker_memory": f"{1408 + sizes.DAEMON} MiB",
    }
    assert read(app(), fields=[])["options"] == {}


@pytest.mark.parametrize(
    ("text", "mib"), [("512m", 512), ("512", 512), ("2G", 2048), ("1gb", 1024), ("2048k", 2)]
)
def test_memory_has_sparks_units(text, mib):
    assert sizes.parse_mib(text) == mib


def test_spark_conf_is_the_fallback(read):
    conf = (
        "sparkConf: {spark.executor.instances: 4, spark.executor.cores: 3, spark.driver.cores: 5,"
        " spark.driver.memory: 2g, spark.driver.memoryOverheadFactor: 0.5}"
    )
    request = read(app(conf, "driver: {cores: 2}", "executor: {memoryOverhead: 0}"))
    assert request["workers"] == 4
    assert request["options"] == {
        "driver_cores": 2,
        "driver_memory": "3072 MiB",
        "worker_cores": 3,
        "worker_memory": f"{1024 + sizes.DAEMON} MiB",
    }


@pytest.mark.parametrize(
    ("enabled", "size", "mib"), [("True", "2g", 2048), ("true", 3 * 2**20, 3), ("false", "2g", 0)]
)
def test_off_heap_memory_is_added_to_an_executors(read, enabled, size, mib):
    conf = f"{{spark.memory.offHeap.enabled: {enabled}, spark.memory.offHeap.size: {size}}}"
    request = read(app(f"sparkConf: {conf}", "executor: {memoryOverhead: 0}"))
    assert request["options"]["worker_memory"] == f"{1024 + sizes.DAEMON + mib} MiB"


def test_arguments_stay_as_typed(read):
    words = ["010", "no", "1.10", "2026-02-30", "12:30", "1_000", "0x_", ".inf", "=", "<<"]
    assert read(app(f"arguments: [{', '.join(words)}, ' ']"))["arguments"] == [*words, " "]


def test_the_driver_does_not_get_what_is_for_executors(read):
    options = read(app("image: all", "executor: {image: big, serviceAccount: crew}"))["options"]
    assert (options["image"], options["driver_image"]) == ("big", "all")
    assert (options["service_account"], options["driver_service_account"]) == ("crew", "")


def test_dynamic_allocation_starts_with_the_instances(read):
    dynamic = "dynamicAllocation: {enabled: yes, minExecutors: 1, maxExecutors: 5}"
    request = read(app(dynamic, "executor: {instances: 3}"))
    assert (request["workers"], request["max_workers"]) == (1, 5)
    assert request["spark_conf"]["spark.dynamicAllocation.enabled"] == "true"
    assert request["spark_conf"]["spark.dynamicAllocation.initialExecutors"] == "3"


def test_all_that_cannot_be_honoured_is_named(read):
    content = app(
        "pythonVersion: 2",
        "argumnets: [a]",
        "sparkConf: {spark.master: local, spark.kubernetes.namespace: sea, shuffle: 1}",
        "restartPolicy: {type: Never, onFailureRetries: 2, onSubmissionFailureRetries: 0}",
        "batchScheduler: volcano",
        "executor: {tolerations: [{kye: spot, operator: Exists}]}",
        "driver:",
        "  env:",
        "  - {name: A, value: a}",
        "  - {name: B, valueFrom: {secretKeyRef: {name: b, key: b}}}",
        "  - {name: C, value: $(A)/c}",
        "  - {name: A, value: again}",
    )
    paths = {
        "spec.pythonVersion",
        "spec.argumnets",
        "spec.sparkConf.spark.master",
        "spec.sparkConf.spark.kubernetes.namespace",
        "spec.sparkConf.shuffle",
        "spec.restartPolicy.onFailureRetries",
        "spec.batchScheduler",
        "spec.executor.tolerations[0].kye",
        "spec.driver.env[1].valueFrom",
        "spec.driver.env[2].value",
        "spec.driver.env[3].name",
    }
    assert named(read, content) == paths
    with pytest.warns(GatewayWarning) as caught:
        request = read(content, strict=False)
    assert sorted(str(one.message).split()[0] for one in caught) == sorted(paths)
    assert any("Did you mean arguments?" in str(one.message) for one in caught)
    assert request["environment"] == {"A": "a"}
    assert request["options"] == read(app())["options"]
    assert request["spark_conf"] == read(app())["spark_conf"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("batchSchedulerOptions: {queue: tides}", "no pod groups"),
        ("executor: {template: {spec: {hostPID: true}}}", "Use the fields beside it"),
        ("driver: {env: [{name: A, valueFrom: {b: c}}]}", "Write the value out"),
        ("driver: {affinity: {nodeAffinity: {a: b}}}", "Use nodeSelector"),
        ("monitoring: {exposeDriverMetrics: true}", "no exporter"),
    ],
)
def test_a_common_field_that_cannot_be_honoured_comes_with_its_reason(read, line, words):
    with pytest.raises(GatewayRequestError, match=words):
        read(app(line))


def test_what_needs_an_option_is_named_without_it(read):
    content = app("image: a", "driver: {memoryOverhead: 1g}", "executor: {coreLimit: 1}")
    paths = {"spec.image", "spec.driver.memoryOverhead", "spec.executor.coreLimit"}
    assert named(read, content, fields=[]) == paths


def test_node_selectors_add_up_for_each_role(read):
    conf = "spark.kubernetes.node.selector.os: linux, spark.kubernetes.driver.node.selector.a/b: c"
    request = read(
        app(
            f"sparkConf: {{{conf}}}",
            "nodeSelector: {pool: all}",
            "executor: {nodeSelector: {pool: big}}",
        )
    )
    assert request["options"]["node_selector"] == {"os": "linux", "pool": "big"}
    assert request["options"]["driver_node_selector"] == {"os": "linux", "pool": "all", "a/b": "c"}
    assert request["spark_conf"] == read(app())["spark_conf"]


def test_placement_needs_its_options_and_for_executors_a_new_cluster(read):
    content = app(
        "sparkConf: {spark.kubernetes.executor.node.selector.os: linux}",
        "nodeSelector: {pool: all}",
        "driver: {tolerations: [{key: spot}]}",
    )
    paths = {"spec.nodeSelector", "spec.sparkConf.spark.kubernetes.executor.node.selector.os"}
    assert named(read, content, own=False) == paths
    assert named(read, content, fields=[]) == {*paths, "spec.driver.tolerations"}


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("driver: {labels: {team: sea}}", "driver.labels"),
        ("driver: {serviceAnnotations: {team: sea}}", "driver.serviceAnnotations"),
        ("timeToLiveSeconds: 30", "timeToLiveSeconds"),
        *(
            (f"sparkConf: {{{name}: x}}", f"sparkConf.{name}")
            for name in (
                "log4j.logger.org",
                "spark.local.dir",
                "spark.kubernetes.executor.label.team",
                "spark.kubernetes.driver.service.annotation.example.org/team",
            )
        ),
    ],
)
def test_what_is_harmless_gets_only_a_warning(read, line, path):
    with pytest.warns(GatewayWarning, match=f"spec.{path} is left out"):
        assert read(app(line)) == read(app())


def test_lenient_goes_on_without_a_security_context(read):
    with pytest.warns(GatewayWarning, match="spec.executor.securityContext is left out"):
        request = read(app("executor: {securityContext: {runAsUser: 0}}"), strict=False)
    assert request == read(app())


@pytest.mark.parametrize("as_list", [False, True])
def test_other_objects_in_the_file_are_named_and_left_out(read, as_list):
    secret = {"kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"a": "hidden"}}
    objects = [secret, yaml.safe_load(app()), {"kind": "ScheduledSparkApplication"}]
    documents = [{"kind": "List", "items": objects}] if as_list else [*objects, None]
    with pytest.warns(GatewayWarning, match="does not create it") as caught:
        assert read(yaml.safe_dump_all(documents)) == read(app())
    titles = [str(one.message).split()[0] for one in caught]
    assert titles == ["Secret/keys", "ScheduledSparkApplication"]


def test_an_existing_cluster(read):
    request = read(app("executor: {instances: 3, cores: 2}"), own=False)
    assert "workers" not in request
    assert request["options"].keys() == {"driver_cores", "driver_memory"}
    assert request["spark_conf"]["spark.cores.max"] == "6"
    content = app("image: a", "executor: {memoryOverhead: 1g}")
    assert named(read, content, own=False) == {"spec.image", "spec.executor.memoryOverhead"}


def aliases(first, template, count):
    later = (f"a{n + 1}: &a{n + 1} {template.replace('*', f'*a{n}')}" for n in range(count))
    return "\n".join([f"a0: &a0 {first}", *later])


REFUSED = {
    "R jobs are not supported": app("type: R"),
    "is in R": app().replace(".jar", ".R"),
    "kind must be": app().replace("kind: ", "kind: Other"),
    "spec.schedule is required": app().replace("kind: ", "kind: Scheduled"),
    "mainAplicationFile looks misspelt": app().replace("mainApp", "mainAp"),
    "line 6 repeats 'mode'": app("mode: client", "mode: cluster"),
    "spec.driver.memory takes a whole number": app("driver: {memory: 1.5g}"),
    "coreLimit must be more than 0": app("driver: {coreLimit: 0m}"),
    "instances must be at least 1": app("executor: {instances: 0}"),
    "quantity is required": app("executor: {gpu: {name: amd.com/gpu}}"),
    "one type": app("driver: {gpu: {name: a, quantity: 1}}", "executor: {gpu: {quantity: 1}}"),
    "maxExecutors is required": app("dynamicAllocation: {enabled: true}"),
    "Put quotes": app("arguments: [null]"),
    "Write local:///path": app("deps: {jars: [~nobody-at-all/a.jar]}"),
    "not a file's path": app("deps: {files: ['']}"),
    "2002:binary": app("volumes: [{name: a, b: !!binary YQ==}]"),
    "one SparkApplication, not 2": f"{app()}\n---\n{app()}",
    "one SparkApplication, not 0": "kind: Secret\n---\nkind: Pod",
    "only Kubernetes objects": f"{app()}\n---\nwords",
    "Another object's kind is required": f"{app()}\n---\nspec: {{arguments: [a]}}",
    "effect takes one of": app("driver: {tolerations: [{effect: Never}]}"),
    "securityContext takes fields": app("driver: {securityContext: [a]}"),
    "larger than 1 MiB": "#" * (1024**2 + 1),
    "is larger than": aliases("x" * 2000, "[*, *, *, *, *, *, *, *, *, *]", 3),
    "more than 20000 values": aliases("x", "[*, *, *, *, *, *, *, *, *, *]", 9),
    "32 levels": "[" * 100,
    "levels deep": aliases("x", "[[[[[[[[[[*]]]]]]]]]]", 5),
    "is nested": "a: &a [*a]",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(read, message):
    with pytest.raises(GatewayRequestError, match=message):
        read(REFUSED[message], strict=False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(read, encoding):
    assert read(FULL.replace("\n", " \r\n").encode(encoding)) == read(FULL)


def field_paths(value, above=()):
    value = dict(enumerate(value)) if isinstance(value, list) else value
    for key in value if isinstance(value, dict) else ():
        yield (*above, key)
        yield from field_paths(value[key], (*above, key))


PARSED = yaml.safe_load(FULL)
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 7, 0.5, float("nan"), b"a", {1}, "~a", "~\0", "a" * 40])
    | st.text("a1m\0\n é", max_size=4)
    | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)


@settings(max_examples=50)
@given(st.sampled_from(list(field_paths(PARSED))), VALUES, st.booleans())
def test_any_value_gives_a_request_or_a_refusal(read, path, value, own):
    parent = document = copy.deepcopy(PARSED)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    with warnings.catch_warnings(), contextlib.suppress(GatewayRequestError):
        warnings.simplefilter("ignore", GatewayWarning)
        read(yaml.safe_dump(document), own=own, strict=False)
