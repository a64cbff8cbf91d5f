import re

from jobs import PRELOAD, TWO_HOSTS, Jobs


def test_the_same_bits_on_any_layout_and_through_faults(jobs: Jobs) -> None:
    def train(flags: str, fault: str = "") -> list[str]:
        output = jobs.run(
            f"polaunch -n 4 {PRELOAD},torch.distributed.fsdp,torch._dynamo {flags} @recovering.py {fault}"
        )
        assert len(re.findall(r"starts at step [1-9]", output)) == 4 * bool(fault), output
        return sorted(re.findall(r"rank \d ends with \w{64}", output))

    unbroken = train("")
    assert len(unbroken) == 4
    assert train(f"{TWO_HOSTS} --max-restarts 1", "9 host") == unbroken
    assert train("--max-restarts 1", "9 rank") == unbroken
