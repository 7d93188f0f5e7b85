"""The columns and cells of Tables, as a Kubernetes 1.34 API server makes them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from kubebraid.kube.resources import Resource
from kubebraid.server.printers import autoscaling, cluster, events, network, storage, workloads
from kubebraid.server.printers.columns import AGE, CREATED_AT, NAME, ColumnPrinter, Printer
from kubebraid.server.printers.custom import CustomPrinter
from kubebraid.server.printers.pods import PodPrinter

__all__ = ["METADATA_PRINTER", "Printer", "printer_for"]

METADATA_PRINTER: Printer = ColumnPrinter([NAME, AGE])

_DEFAULT_PRINTER = ColumnPrinter([NAME, CREATED_AT])

# By the resource's name, or by its id where one version differs.
_TABLES = {
    key: columns
    for theme in (autoscaling, cluster, events, network, storage, workloads)
    for key, columns in theme.TABLES.items()
}


def printer_for(resource: Resource, custom_columns: Sequence[Mapping[str, Any]] | None) -> Printer:
    """`custom_columns` are a CRD version's `additionalPrinterColumns`, and None for any other resource."""
    if custom_columns is not None:
        return CustomPrinter(custom_columns)
    if resource.name == "pods":
        return PodPrinter()
    key = resource.id if resource.id in _TABLES else resource.name
    return _built_in_printer(key) if key in _TABLES else _DEFAULT_PRINTER


@cache
def _built_in_printer(key: str) -> Printer:
    return ColumnPrinter(_TABLES[key])
