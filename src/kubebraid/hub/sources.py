"""The files that say what to mirror, read again when they change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from kubebraid.client import contexts, kubeconfig
from kubebraid.client.errors import KubeconfigError
from kubebraid.client.kubeconfig import Context
from kubebraid.hub.config import Config, Policy
from kubebraid.hub.config_file import read_config


class Reading(NamedTuple):
    config: Config
    policy: Policy
    groups: list[list[Context]]  # a group for each cluster
    complete: bool  # whether a cluster's absence from `groups` means anything
    problem: str = ""


@dataclass
class Sources:
    """The command line's choices come before the config file's."""

    kubeconfigs: tuple[Path, ...] = ()
    context_globs: tuple[str, ...] = ()
    config_file: Path | None = None
    resources: tuple[str, ...] = ()
    retention: str = ""
    is_own: Callable[[Context], bool] = lambda _: False
    _seen: object = field(default=None, init=False)

    def changed(self) -> bool:
        return self._seen != self._fingerprint()

    def read(self) -> Reading:
        """Raises ConfigError. An unreadable kubeconfig is only the reading's `problem`."""
        self._seen = self._fingerprint()
        config = read_config(self.config_file) if self.config_file else Config()
        config = msgspec.structs.replace(config, retention=self.retention or config.retention)
        policy = Policy.of(config, self.resources)
        try:
            loaded = kubeconfig.load(self.kubeconfigs)
        except KubeconfigError as error:
            return Reading(config, policy, [], False, str(error))
        groups = [g for g in contexts.choose(loaded, self.context_globs) if not self.is_own(g[0])]
        if groups:
            return Reading(config, policy, groups, not loaded.incomplete)
        where = ", ".join(map(str, self.kubeconfigs or kubeconfig.default_paths()))
        matching = f" that match {' '.join(self.context_globs)}" if self.context_globs else ""
        others = " other than this hub's own" if any(map(self.is_own, loaded.contexts)) else ""
        return Reading(config, policy, [], False, f"no contexts{matching}{others} in {where}")

    def _fingerprint(self) -> object:
        files = [*(self.kubeconfigs or kubeconfig.default_paths()), *filter(None, [self.config_file])]
        return kubeconfig.fingerprint(files)
