"""A fake adb executable. Its devices and tunnels are files, which tests edit to attach and detach devices."""

import os
import sys
from pathlib import Path


def install_fake_adb(directory):
    """Install the fake in `directory`, and return a PATH on which it is the only adb."""
    command = f'"{sys.executable}" -S "{__file__}" "{directory}"'
    if os.name == "nt":
        (directory / "adb.bat").write_text(f"@{command} %*\n", encoding="utf-8")
    else:
        (directory / "adb").write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        (directory / "adb").chmod(0o755)
    set_devices(directory, "")
    return str(directory)


def set_devices(directory, listing):
    """Set the device list that `adb devices` prints."""
    (directory / "devices").write_text(listing, encoding="utf-8")


def main(directory, *arguments):
    match arguments:
        case ["devices"]:
            listing = Path(directory, "devices").read_text(encoding="utf-8")
            print(f"* daemon started successfully\nList of devices attached\n{listing}\n")
        case ["-s", serial, "reverse", "--list"]:
            print(
                "".join(path.read_text(encoding="utf-8") for path in Path(directory).glob(f"{serial}.tunnel"))
            )
        case ["-s", serial, "reverse", remote, local] if serial != "FLAKY":
            Path(directory, f"{serial}.tunnel").write_text(f"UsbFfs {remote} {local}", encoding="utf-8")
        case _:
            sys.exit("error: closed")


if __name__ == "__main__":
    main(*sys.argv[1:])
