"""Measures the hub beside kube-apiserver and Clusterpedia, on one machine and one workload."""


class BenchError(Exception):
    """A subject failed or answered wrongly, so no figure of this run can be trusted."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise BenchError(f"{what}: got {got}, expected {wanted}")
