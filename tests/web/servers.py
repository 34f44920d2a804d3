"""MariaDB, MySQL and Nginx, on loopback, with everything in one temporary folder."""

import getpass
import os
import socket
import subprocess
import tempfile
from contextlib import suppress

from tests.web.harness import PATIENCE_SECONDS, program, until


def free_ports(count):
    """Below the range that the system hands out, so that no other test's connection takes one meanwhile."""
    found = []
    for port in range(20_000 + os.getpid() % 1000 * 10, 32_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == count:
            return found
    raise AssertionError("no free ports")


class Server:
    """A program that listens on a port. It can be stopped and started again."""

    def __init__(self, command, port, log):
        self.command, self.port, self.log = command, port, log

    def start(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        with self.log.open("a") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output)
        until(answers)

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Database(Server):
    """MariaDB, or MySQL itself. Debian's `mysqld` is MariaDB, so MySQL's programs are found through MYSQL_BIN."""

    def __init__(self, kind, folder, port):
        common = ["--no-defaults", f"--datadir={folder / kind}", f"--user={getpass.getuser()}", "--skip-name-resolve"]
        common += ["--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=2", "--performance-schema=OFF"]
        if kind == "mysql":
            place = os.environ.get("MYSQL_BIN", "unset")
            server, self.client, self.dumper = (program(name, place) for name in ("mysqld", "mysql", "mysqldump"))
            common += ["--innodb-redo-log-capacity=8M", "--skip-log-bin", "--mysqlx=OFF", "--innodb-doublewrite=OFF"]
            install = [server, *common, "--initialize-insecure"]
        else:
            server, self.client, self.dumper = map(program, ("mariadbd", "mariadb", "mariadb-dump"))
            common += ["--innodb-log-file-size=4M"]
            install = [
                program("mariadb-install-db"),
                *common,
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
            ]
        subprocess.run(install, check=True, capture_output=True)
        # MySQL makes only root@localhost, which is reached through the socket.
        self._sockets = tempfile.TemporaryDirectory()
        self._socket = f"--socket={self._sockets.name}/socket"
        super().__init__(
            [server, *common, "--bind-address=127.0.0.1", f"--port={port}", self._socket], port, folder / f"{kind}.log"
        )

    def start(self):
        super().start()
        until(lambda: not subprocess.run(self._as_root(self.client, "-e", "SELECT 1"), capture_output=True).returncode)

    def sql(self, statements, database=""):
        command = self._as_root(self.client, "--batch", "--skip-column-names", *[database] * bool(database))
        return subprocess.run(command, input=statements.encode(), check=True, stdout=subprocess.PIPE).stdout.decode()

    def create(self, name, characters="utf8mb4"):
        """Returns a DATABASE_URL, for an account like the one in docs/deployment.md."""
        self.sql(
            f"CREATE DATABASE {name} CHARACTER SET {characters};"
            "CREATE USER IF NOT EXISTS neurofuzz@'127.0.0.1' IDENTIFIED BY 'p@ss/word';"
            f"GRANT ALL ON {name}.* TO neurofuzz@'127.0.0.1';"
        )
        return f"mysql://neurofuzz:p%40ss%2Fword@127.0.0.1:{self.port}/{name}"

    def dump(self, name):
        options = ["--single-transaction", *["--set-gtid-purged=OFF"] * self.dumper.endswith("mysqldump")]
        return subprocess.run(
            self._as_root(self.dumper, *options, name), check=True, capture_output=True
        ).stdout.decode()

    def _as_root(self, tool, *options):
        return [tool, "--no-defaults", self._socket, "--user=root", "--default-character-set=utf8mb4", *options]


def certificate(folder):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1"
    written = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(
        [program("openssl"), *request.split(), *written.split()], cwd=folder, check=True, capture_output=True
    )
    return str(folder / "certificate.pem")


def nginx(folder, port, shipped):
    """The shipped configuration, with only its address and its paths changed."""
    for old, new in {
        f"listen {port}": f"listen 127.0.0.1:{port}",
        "/etc/ssl/neurofuzz": folder,
        "/var/log/nginx": folder,
    }.items():
        assert old in shipped
        shipped = shipped.replace(old, str(new))
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; user {getpass.getuser()}; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {temporary}\n{shipped}}}"
    )
    command = [program("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    return Server(command, port, folder / "nginx.log")
