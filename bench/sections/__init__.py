"""The table's sections, in the order that they run and print. A new one is a module and an entry here."""

from bench.sections import agents, changes, informers, nodes, queries, single, sync, tenants, watch

SECTIONS = {
    module.SECTION.name: module.SECTION
    for module in (sync, queries, changes, watch, single, informers, nodes, agents, tenants)
}
