"""How a service is set up. Its processes inherit this through the environment."""

import json
import os
import re
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from neurofuzz.errors import InputError

SECRET, DATABASE, QUEUE, PARTIAL = "secret.key", "neurofuzz.sqlite", "queue.sqlite", "partial-uploads"
_VARIABLE = "NEUROFUZZ_SERVICE"
_PUBLIC_URL = re.compile(r"https://[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[1-9][0-9]{0,4})?")


@dataclass(frozen=True)
class Config:
    """The data folder, addresses and limits of one service."""

    data: Path
    ports: tuple[int, ...] = (8000,)  # one Gunicorn instance on each; 0 is any free port
    url: str = ""  # where the team reaches Nginx; empty for one person on loopback
    jobs: int = 1
    job_seconds: float = 6 * 3600
    job_memory_mb: int = 8192
    job_disk_mb: int = 4096
    upload_mb: int = 2048
    project_mb: int = 20480
    environments: tuple[str, ...] = ()  # the Gymnasium ids that a target's [plant] may name
    sandbox: bool = True  # whether tasks are kept from the network and from other files

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", Path(self.data).expanduser().absolute())
        object.__setattr__(self, "url", self.url.lower().rstrip("/").removesuffix(":443"))
        if self.url and not _PUBLIC_URL.fullmatch(self.url):
            raise InputError(f"--url: '{self.url}' won't do. Write https://HOST or https://HOST:PORT, with no path.")
        if self.url and not self.sandbox:
            raise InputError("--no-sandbox is for one person alone, and --url is for a team. Remove one of the two.")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def address(self) -> str:
        return self.url or f"http://127.0.0.1:{self.ports[0]}"

    def as_environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self), default=str), "DJANGO_SETTINGS_MODULE": "neurofuzz.web.settings"}


@cache
def current() -> Config:
    return Config(**json.loads(os.environ[_VARIABLE]))
