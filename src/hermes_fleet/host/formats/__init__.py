"""The file formats that we edit key by key."""
