"""A search for byte strings in every file of a directory, hidden files included."""


def find_files_containing(directory, *needles):
    """Return the names of the files under `directory` that contain any of `needles`."""
    contents = {path.name: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    return sorted(name for name, content in contents.items() if any(needle in content for needle in needles))
