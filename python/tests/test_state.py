import re
import socket

from jobs import PRELOAD, TWO_HOSTS, Job, Jobs

FLAGS = f"{PRELOAD},torch.distributed.fsdp,torch._dynamo"


def digests(output: str) -> list[str]:
    return sorted(re.findall(r"rank \d ends with \w{64}", output))


def resumed(output: str) -> int:
    return len(re.findall(r"starts at step [1-9]", output))


def test_the_same_bits_on_any_layout_and_through_faults(jobs: Jobs) -> None:
    unbroken = digests(jobs.run(f"polaunch -n 4 {FLAGS} @recovering.py"))
    assert len(unbroken) == 4
    for output in (
        jobs.run(f"polaunch -n 4 {FLAGS} {TWO_HOSTS} --max-restarts 1 @recovering.py 9 host"),
        jobs.run(f"polaunch -n 4 {FLAGS} --max-restarts 1 @recovering.py 9 rank"),
        lose_node_zero(jobs),
    ):
        assert (resumed(output), digests(output)) == (4, unbroken), output
    output = move_twice(jobs)
    assert (resumed(output), digests(output)) == (8, unbroken), output


def move_twice(jobs: Jobs) -> str:
    (hold := jobs.folder / "hold").touch()
    job = jobs.start(f"polaunch --name moved -n 4 {FLAGS} -H 127.0.0.2 --max-restarts 1 @recovering.py")
    job.await_output("holds", 4)
    jobs.run("polaunch hosts moved add 127.0.0.3")
    job.await_output("holds", 8)
    hold.unlink()
    jobs.run("polaunch hosts moved remove 127.0.0.2")
    return job.end()


def lose_node_zero(jobs: Jobs) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--nnodes 2 --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} --max-restarts 1 {FLAGS}"

    def node(rank: int) -> Job:
        return jobs.start(f"polaunch {flags} --node-rank {rank} @recovering.py", POLAUNCH_TOKEN="5" * 64)

    (hold := jobs.folder / "hold").touch()
    first, second = node(0), node(1)
    first.await_output("holds", 2)
    second.await_output("holds", 2)
    first.process.kill()
    first.end(-9)
    hold.unlink()
    return node(0).end() + second.end()
