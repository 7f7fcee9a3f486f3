import threading

import pytest

from gateway_server.options import Bool, Float, Integer, Mapping, Options, Select, Size, String

OPTIONS = Options(
    Integer("count", 1, min=1, max=4),
    Float("share", 0.5, min=0),
    Bool("flag"),
    String("note"),
    Size("memory", "1 GiB", max="8 GiB"),
    Select("size", [("Small", 1), ("Large", 8)]),
    Mapping("extra"),
    handler=lambda options: {},
)


async def submit(sim, **options):
    return await sim.call("POST", "/api/v2/clusters", {"options": options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": True}, "count takes a whole number from 1 to 4, not True"),
        ({"count": 1.5}, "count takes a whole number"),
        ({"count": "3"}, "count takes a whole number"),
        ({"count": 5}, "from 1 to 4"),
        ({"share": float("nan")}, "share takes a number of at least 0.0, not nan"),
        ({"share": 10**400}, "share takes a number"),
        ({"flag": 1}, "flag takes true or false"),
        ({"note": None}, "note takes text"),
        (
            {"memory": "plenty"},
            "memory takes a size such as '4 GiB' or a number of bytes, not 'plenty'",
        ),
        ({"memory": "9G"}, "at most 8 GiB"),
        ({"size": "huge"}, "size takes one of 'Small', 'Large', not 'huge'"),
        ({"size": ["Small"]}, "size takes one of"),
        ({"extra": {"a": [float("inf")]}}, "extra takes only JSON values and finite numbers"),
        ({"cuont": 1}, "Did you mean 'count'?"),
    ],
)
async def test_a_bad_value_is_refused_by_name(simulation, options, message):
    simulation.config.Backend.cluster_options = OPTIONS
    reply = await submit(await simulation.start(), **options)
    assert reply.status == 422
    assert message in reply.error


async def test_a_handler_gets_values_by_target_and_the_user_off_the_event_loop(simulation):
    calls = []

    def handler(options, user):
        calls.append((dict(options), options.cores, user.name, threading.current_thread()))
        return {"worker_cores": options["cores"]}

    size = Select("size", [("Small", 1), ("Large", 8)], target="cores")
    simulation.config.Backend.cluster_options = Options(size, handler=handler)
    report = (await submit(await simulation.start(), size=" large ")).json
    assert calls[0][:3] == ({"cores": 8}, 8, "alice")
    assert calls[0][3] is not threading.current_thread()
    assert report["options"] == {"size": "Large"}
    assert (report["groups"][0]["cores"], report["groups"][0]["threads"]) == (8, 8)


async def test_options_and_handler_may_be_async_and_depend_on_the_user(simulation):
    async def handler(options):
        return {"worker_cores": options.cores}

    async def options_for(user):
        return Options(Integer("cores", 1, max=8 if user.name == "bob" else 2), handler=handler)

    simulation.config.Backend.cluster_options = options_for
    sim = await simulation.start()
    assert (await submit(sim, cores=4)).status == 422
    assert await sim.create(user="bob", options={"cores": 4})


def refuse(options):
    raise ValueError("No GPUs on Fridays.")


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (refuse, "No GPUs on Fridays."),
        (
            lambda options: {"worker_memroy": 1},
            "'worker_memroy', which is not a cluster setting. Did",
        ),
        (lambda options: {"worker_cores": "lots"}, "worker_cores takes a number of cores"),
        (lambda options: None, "must return a mapping"),
    ],
)
async def test_what_a_handler_gets_wrong_is_explained(simulation, handler, message):
    simulation.config.Backend.cluster_options = Options(handler=handler)
    reply = await submit(await simulation.start())
    assert reply.status == 422
    assert message in reply.error


@pytest.mark.parametrize(
    ("memory", "size"),
    [
        ("400 GB", 4e11),
        ("4gib", 2**32),
        ("4 G", 2**32),
        ("512Mi", 2**29),
        ("1.5G", 3 * 2**29),
        (4e9, 4e9),
    ],
)
async def test_builtin_memory_takes_any_spelling(sim, memory, size):
    assert (await submit(sim, worker_memory=memory)).json["groups"][0]["memory"] == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"worker_memory": 4}, "A bare number means bytes"),
        ({"environment": {"A": {"b": 1}}}, "environment takes text or a number for 'A'"),
        ({"environment": {"A": None}}, "for 'A'"),
        ({"environment": {"A=B": "1"}}, "cannot have a variable named 'A=B'"),
        ({"environment": {"A": "\0"}}, "no NUL character for 'A'"),
        (
            {"worker_cores": 8},
            "Not even one such worker fits in a cluster, which is capped at 4 cores",
        ),
        ({"worker_threads": 10**6}, "worker_threads"),
        ({"worker_cmd": "sh"}, "There is no option 'worker_cmd'"),
    ],
)
async def test_builtin_options_refuse(simulation, options, message):
    simulation.config.ClusterConfig.cluster_max_cores = 4
    reply = await submit(await simulation.start(), **options)
    assert reply.status == 422
    assert message in reply.error


async def test_builtin_options_build_on_the_sites_settings(simulation):
    simulation.config.ClusterConfig.environment = {"SITE": "x", "N": "0"}
    simulation.config.ClusterConfig.worker_memory = "3 GB"
    sim = await simulation.start()
    name = await sim.running(workers=1, options={"environment": {"N": 4}, "worker_cores": 0.25})
    [worker] = sim.world.named("worker")
    assert worker.manifest["environment"] == {"SITE": "x", "N": "4"}
    report = await sim.report(name)
    assert (report["groups"][0]["memory"], report["groups"][0]["threads"]) == (3e9, 1)
    assert "SITE" not in report["options"]["environment"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Integer("a", default=0, min=1),
        lambda: Select("a", []),
        lambda: Select("a", "abc"),
        lambda: String("not a name"),
        lambda: Options(String("a"), Bool("a")),
    ],
)
def test_a_bad_definition_fails_at_once(build):
    with pytest.raises(ValueError):
        build()
