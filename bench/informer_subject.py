"""One Python informer's first sync, in a process of its own: KIND KUBECONFIG PODS [traced]."""

import gc
import json
import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from importlib import import_module

import uvloop

from bench.process import POLL_INTERVAL
from kubebraid import Fleet


def start(traced: bool) -> Callable[[int], None]:
    """Start measuring. Tracing the heap costs CPU, so each run's other figure is of no use."""
    if traced:
        tracemalloc.start()
    began = time.process_time()

    def report(pods: int) -> None:
        cpu = time.process_time() - began
        gc.collect()
        print(json.dumps({"pods": pods, "cpu": cpu, "heap": tracemalloc.get_traced_memory()[0]}))

    return report


async def library(kubeconfig: str, metadata_only: bool, traced: bool) -> None:
    async with Fleet.connect(kubeconfig) as fleet:
        report = start(traced)
        pods = fleet.informer("pods", metadata_only=metadata_only)
        await pods.synced(None)
        report(len(pods))


def official(kubeconfig: str, count: int, traced: bool) -> None:
    kubernetes, informers = import_module("kubernetes"), import_module("kubernetes.informer")
    api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(kubeconfig))
    api.list_pod_for_all_namespaces(limit=1)  # it imports its models on first use
    report = start(traced)
    informer = informers.SharedInformer(api.list_pod_for_all_namespaces)
    informer.start()
    while len(informer.cache.list()) < count:
        time.sleep(POLL_INTERVAL)
    report(len(informer.cache.list()))
    sys.stdout.flush()
    os._exit(0)  # its thread is still watching, and would crash the interpreter's shutdown


if __name__ == "__main__":
    kind, path, expected, *flags = sys.argv[1:]
    if kind == "official":
        official(path, int(expected), bool(flags))
    else:
        uvloop.run(library(path, kind == "metadata", bool(flags)))
