# Runs once, inside the new image, as `agent`. The checkout, the store's Python and the wheels of
# the libraries are there. Hermes' own code writes the records, the stamp and the launchers.
root=$HOME/.hermes
checkout=$root/hermes-agent
python=$root/tools/$STORE_ENTRY/bin/python3
cd "$checkout"

if [ -f .lab-release ]; then
    release=$(cat .lab-release)
    rm .lab-release
    git init --quiet --initial-branch main
    printf '%s\n' __pycache__ /.hermes /install-stamp.json > .gitignore
    git -c core.compression=1 add --all
    git -c user.name=lab -c user.email=lab@localhost -c gc.auto=0 commit --quiet --message "$release"
    git tag "v$release"
fi
git checkout --quiet --detach

state=$("$python" -c 'from pm.environments import *; print(install_state_dir(Path.cwd()))')
venv=$state/environments/lab/venv
"$python" -m venv --without-pip "$venv"
"$python" -m pip --python "$venv" install --no-index --no-deps --no-cache-dir /opt/wheels/*.whl

"$python" - "$root/tools" "$STORE_ENTRY" "$venv" <<'END'
import json, sys
from pathlib import Path

from hermes_cli.source_stamp import write_source_stamp
from pm.environments import runtime_facts_path
from pm.lock import SCHEMA, Facts

store, entry, venv = sys.argv[1:]
facts = {"schema": SCHEMA, "packages": {"python": {"entry": entry}}}
Path(store, "facts.json").write_text(json.dumps(facts))
Facts(runtime_facts_path(Path.cwd())).record_state("venv", "lab", [], environment=Path(venv))
write_source_stamp(Path.cwd())
END
"$python" hermes_cli/_launchers.py "$HOME/.local/bin"
"$python" -m compileall -q -j 0 . > /dev/null || true

cat > "$root/tools/lab-python" <<END
#!/bin/sh
PYTHONPATH=$checkout exec $venv/bin/python "\$@"
END
chmod 755 "$root/tools/lab-python"
# Before the line at which a shell that is not interactive stops reading.
sed -i '1i PATH=$HOME/.local/bin:$PATH' "$HOME/.bashrc"
