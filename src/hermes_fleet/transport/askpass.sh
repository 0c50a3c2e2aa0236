#!/bin/sh
# ssh's SSH_ASKPASS program. It relays the prompt to askpass.py, and prints the response.
exec "$HERMES_FLEET_PYTHON" -I -S -c '
import os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect(os.environ["HERMES_FLEET_PROMPT_SOCKET"])
    server.sendall(os.fsencode(os.environ.get("SSH_ASKPASS_PROMPT", "") + "\n" + sys.argv[1]))
    server.shutdown(socket.SHUT_WR)
    sys.stdout.buffer.write(server.makefile("rb").read())
' "$1"
