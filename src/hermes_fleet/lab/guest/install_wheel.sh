# Runs once, inside the new image. HERMES is the requirement to install.
python3 -m venv /opt/hermes
/opt/hermes/bin/pip install --no-index --no-cache-dir --find-links /opt/wheels "$HERMES"
ln -s /opt/hermes/bin/hermes /usr/local/bin/hermes
rm -r /opt/wheels

printf '#!/bin/sh\nexec /opt/hermes/bin/python "$@"\n' > /usr/local/bin/lab-python
chmod 755 /usr/local/bin/lab-python
