"""Plain DuckDB clients in processes of their own, as analysts run them."""

import ast
import subprocess
import sys

_SCRIPT = """
import duckdb, sys
try:
    connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
    print(None, flush=True)
except duckdb.Error as error:
    sys.exit(print(repr(str(error))))
for line in sys.stdin:
    try:
        print(connection.execute(line).fetchall(), flush=True)
    except duckdb.Error as error:
        print(repr(str(error)), flush=True)
connection.close()
"""


class Client:
    """Read-write unless told otherwise, like every client. An error comes back as its text."""

    def __init__(self, path, read_only=False):
        command = [sys.executable, "-c", _SCRIPT, str(path), str(read_only)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.error = ast.literal_eval(self.process.stdout.readline())

    def run(self, statement):
        self.process.stdin.write(statement + "\n")
        return ast.literal_eval(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.__exit__(None, None, None)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


def plain_query(path, query, read_only=True):
    with Client(path, read_only) as client:
        return client.error or client.run(query)
