from jobs import Jobs


def test_the_command_runs_the_trainer(jobs: Jobs) -> None:
    jobs.run("polaunch -n 16 train")
    assert list(jobs.folder.glob("runs/*/model.safetensors"))


def test_popdist_functions_need_neither_pytorch_nor_go(jobs: Jobs) -> None:
    (jobs.folder / "ask.py").write_text(
        "import sys, polaunch as p\n"
        "assert 'torch' not in sys.modules and 'libpolaunch' not in open('/proc/self/maps').read()\n"
        "answers = p.instance_index(), p.instance_count(), p.local_replicas(), p.total_replicas(), p.replica_offset()\n"
        "print(str(answers))\n"
    )
    output = jobs.run("polaunch --num-instances 2 --num-replicas 6 ask.py")
    assert "(0, 2, 3, 6, 0)" in output and "(1, 2, 3, 6, 3)" in output
    assert jobs.run("python ask.py") == "(0, 1, 1, 1, 0)\n"
