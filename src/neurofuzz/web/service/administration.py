"""Prepares the data folder and the database, checks a deployment, and resets a password."""

import io
import os
import secrets
import shutil
import subprocess
import sys
from importlib.util import find_spec

from neurofuzz import files
from neurofuzz.errors import InputError, brief
from neurofuzz.web.config import DATABASE, PARTIAL, SECRET, Config
from neurofuzz.web.sandbox import confinement

_NEEDED = ("django", "gunicorn", "huey", "axes", "whitenoise", "csp", "dj_database_url", "psutil", "bootstrap")


def open_data(config: Config) -> None:
    """Makes the folder and the key if they are new, and sets Django up on them."""
    if not all(map(find_spec, _NEEDED)):
        raise InputError("the service needs the 'web' extra. In your clone of neurofuzz, run: pip install '.[web]'")
    import django

    if config.data.exists() and not config.data.is_dir():
        raise InputError(f"--data: {config.data} is a file. Name a folder.")
    config.data.mkdir(parents=True, exist_ok=True)
    held = {path.name for path in config.data.iterdir()} - {"lost+found"}
    if held and not held & {SECRET, DATABASE}:
        raise InputError(f"--data: {config.data} holds other things ({min(held)}). Name a new or empty folder.")
    # Models are confidential, and a lab's machine has other accounts.
    os.umask(0o077)
    config.data.chmod(0o700)
    if SECRET not in held:
        files.write_text(config.data / SECRET, secrets.token_urlsafe(64))
    (config.data / PARTIAL).mkdir(exist_ok=True)
    os.environ.update(config.as_environment())
    django.setup()


def require_sandbox(config: Config) -> None:
    """Refuse to serve unless tasks can be confined, and kept from the data folder."""
    if not config.sandbox:
        return
    if holders := [folder for folder in confinement.installation() if config.data.resolve().is_relative_to(folder)]:
        raise InputError(
            f"--data: {config.data} is inside {holders[0]}, which every job may read. Name another folder."
        )
    trial = subprocess.run([sys.executable, "-P", "-m", confinement.__name__], capture_output=True, text=True)
    if trial.returncode:
        raise InputError(
            f"jobs can't be sandboxed on this host ({trial.stderr.strip()[-300:]}). Use another host or, if nobody "
            "else will use the service, add --no-sandbox."
        )


def migrate(config: Config) -> None:
    """Bring the database up to date. No other process of the service may be running."""
    from django.core.management import call_command
    from django.db import DatabaseError, connection
    from django.db.migrations.loader import MigrationLoader

    try:
        loader = MigrationLoader(connection)
        if later := [name for app, name in loader.applied_migrations.keys() - loader.disk_migrations if app == "web"]:
            raise InputError(f"the database is from a later neurofuzz ({min(later)}). Upgrade, or restore a backup.")
        _require_unicode()
        call_command("migrate", verbosity=0, skip_checks=True)
        call_command("clearsessions", skip_checks=True)
    except DatabaseError as error:
        place = "DATABASE_URL: the database" if connection.vendor == "mysql" else config.data / DATABASE
        raise InputError(f"{place} can't be used ({brief(error)}). Check it, or restore a backup.") from error
    shutil.rmtree(config.data / PARTIAL)
    (config.data / PARTIAL).mkdir()


def check_deployment(config: Config) -> str:
    """Django's `check --deploy`. Any warning is an error."""
    if not config.url:
        raise InputError("--check is for the team set-up. Give the same --url as you serve with.")
    require_sandbox(config)
    open_data(config)
    from django.core.management import CommandError, call_command

    written = io.StringIO()
    try:
        call_command("check", deploy=True, fail_level="WARNING", databases=["default"], stdout=written)
    except CommandError as error:
        raise InputError(str(error)) from error
    return written.getvalue().strip()


def password_link(config: Config, username: str) -> str:
    if not (config.data / SECRET).exists():
        raise InputError(f"--data: no service has run in {config.data}. Name the folder that you serve from.")
    open_data(config)
    from neurofuzz.web.actions import accounts

    return config.address + accounts.reset_password(accounts.named(username))


def _require_unicode() -> None:
    from django.db import connection

    if connection.vendor == "mysql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT @@character_set_database")
            if (found := cursor.fetchone()[0]) != "utf8mb4":
                raise InputError(
                    f"DATABASE_URL: the database's character set is {found}, which can't hold every name. "
                    "Create it with CHARACTER SET utf8mb4."
                )
