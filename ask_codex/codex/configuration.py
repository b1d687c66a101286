"""What Codex's configuration means for a run. It is cached, so it holds no value that could be a secret."""

from pathlib import Path

from ask_codex.codex.catalog import Catalog
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.profiles import Profile
from ask_codex.model.base import Frozen, Json
from ask_codex.model.sandbox import SANDBOXES, Sandbox
from ask_codex.system import disk


class McpServer(Frozen):
    place: list[str]  # the keys of its table in the config
    command: str | None = None  # of one that Codex starts on this machine
    is_ours: bool = False  # it starts ask-codex
    seconds: float | None = None
    is_accounts: bool = False  # its plugin is in no config, so only the account can have turned it on
    is_approved: bool = False  # the user has said how all its tools are to be treated
    unapproved_tools: list[str] = []  # those with a setting of their own that is not the user's approval


class Provider(Frozen):
    name: str = "openai"
    needs_openai_login: bool = True
    key_variable: str | None = None


class Pinned(Frozen):
    """A permission profile that a managed layer selects. It beats our flags, which can only add to its definition."""

    name: str
    definitions: Json = {}
    managed_definitions: Json = {}


class Requirements(Frozen):
    exist: bool = False
    modes: list[Sandbox] = list(SANDBOXES)
    denied: list[str] = []
    profiles: dict[str, Permissions] | None = None  # the only ones allowed, as in the folder that was asked about
    default_profile: str | None = None


class CodexSettings(Frozen):
    own: Profile = Profile()  # without a project's files, which may only narrow
    effective: Profile = Profile()
    pinned: Pinned | None = None
    has_managed_options: bool = False  # a managed layer has options for the sandbox modes, which beat our flags
    requirements: Requirements = Requirements()
    catalog: Catalog = Catalog()
    model: str | None = None
    review_model: str | None = None
    effort: str | None = None
    instructions: str | None = None
    sets_summary: bool = False
    provider: Provider = Provider()
    key_variables: list[str] = []
    servers: list[McpServer] = []
    roles: dict[str, str] = {}  # those that a config declares, with their files
    declares_hooks: bool = False
    homes: list[str] = []  # the folders whose config is loaded, the weakest first
    untrusted_homes: list[str] = []  # a project's own, which would take effect were it trusted
    is_trusted: bool = False
    is_distrusted: bool = False
    set_variables: list[str] = []  # the names that shell_environment_policy sets
    more_files: list[str] = []  # that the answer depends on

    def exec_rules(self) -> list[Path]:
        folders = (Path(home, "rules") for home in self.homes)
        return [
            folder / name for folder in folders for name in sorted(disk.names_in(folder)) if name.endswith(".rules")
        ]
