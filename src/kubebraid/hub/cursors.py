"""How far each cluster's copy in a journal has come, and taking a cluster out of a journal."""

from collections.abc import Mapping

import msgspec

from kubebraid.hub.documents import Absence
from kubebraid.hub.journal import DEFINITION_NOTE, Journal
from kubebraid.hub.writer import Writer
from kubebraid.kube.fleet import Removal

_NOTE = "cursor/"


class Cursor(msgspec.Struct, array_like=True):
    """One namespace's progress, or under the name "" that of all. Committed with its objects."""

    rule: str = ""  # the restrictions under which they were copied
    server: str = ""
    version: str = ""  # empty while a list is under way
    synced: bool = False


def cursor_note(cluster: str, namespace: str) -> str:
    return f"{_NOTE}{cluster}/{namespace}"


def clusters_in(journal: Journal) -> set[str]:
    """The clusters that may have objects in a journal: none gets there without a cursor."""
    return {note.split("/")[1] for note in journal.notes if note.startswith(_NOTE)}


def other_cursors(journal: Journal, cluster: str, keep: tuple[str, ...]) -> list[str]:
    """The notes of a cluster's cursors, except for the namespaces to `keep`."""
    prefix = cursor_note(cluster, "")
    return [note for note in journal.notes if note.startswith(prefix) and note[len(prefix) :] not in keep]


async def withdraw(
    journal: Journal, writer: Writer, cluster: str, removal: Removal, keep: tuple[str, ...] = ()
) -> None:
    """Delete a cluster's objects from a journal, except in the namespaces to `keep`. Safe to cut short."""
    await writer.flush()
    if not (notes := other_cursors(journal, cluster, keep)):
        return
    # Until the objects are gone, their cursors must say that there is something to withdraw, but no more.
    writer.submit(journal, notes=dict.fromkeys(notes, msgspec.json.encode(Cursor())))
    async for sizes in journal.sizes(f"{cluster}/"):
        await remove(
            journal, writer, {k: n for k, n in sizes.items() if k.split("/")[1] not in keep}, removal
        )
    writer.submit(journal, notes=dict.fromkeys(notes if keep else [*notes, DEFINITION_NOTE + cluster]))
    await writer.flush()


async def remove(journal: Journal, writer: Writer, sizes: Mapping[str, int], removal: Removal | None) -> None:
    for key, size in sizes.items():
        writer.submit(journal, [Absence(key, removal, size)])
        await writer.room()
