"""Client authentication: any client is accepted on loopback, and only paired devices on the LAN."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from emospace_server.protocol import Hello, Refusal, Role, Welcome
from emospace_server.storage.authoring_store import OPERATOR_OWNER, AuthoringStore
from emospace_server.utils.files import compute_digest

CODE_DIGITS = 6
ATTEMPTS_PER_LOCKOUT = 5  # failed attempts, counted across all devices, before pairing locks
BASE_LOCKOUT_S = 60  # doubles with each lockout, which allows about 55 attempts per day


@dataclass(frozen=True)
class AuthResult:
    """The identity of an authenticated client. `new_token` is set if it has just paired."""

    role: Role
    owner: str  # the client may resume the sessions that have this owner
    new_token: str | None = None

    def create_welcome(self, session_id: str, hello: Hello) -> Welcome:
        """Create the `welcome` message that answers `hello`."""
        return Welcome(
            session=session_id, resumed=session_id == hello.resume, role=self.role, token=self.new_token
        )


class PairingCodes:
    """One single-use pairing code per role, with a lockout after repeated failures."""

    def __init__(
        self, print_message: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._print_message, self._clock = print_message, clock
        self._codes: dict[Role, str] = {}
        self._failed_attempts = 0
        self._locked_until = clock()

    def __getitem__(self, role: Role) -> str:
        return self._codes[role]

    def issue(self, role: Role) -> None:
        """Generate and print a new code for `role`."""
        while (code := f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}") in self._codes.values():
            pass
        self._codes[role] = code
        self._print_message(f"Pairing code for the next {role}: {code[:3]} {code[3:]}")

    def redeem(self, entered_code: str) -> Role:
        """Return the role that `entered_code` grants, and replace that role's code.

        Raises:
            Refusal: If the code is wrong or pairing is locked.
        """
        if (remaining_s := math.ceil(self._locked_until - self._clock())) > 0:
            raise Refusal(
                "locked", f"too many wrong codes; try again in {remaining_s} s, or restart the server"
            )
        digits = "".join(filter(str.isalnum, entered_code)).encode()
        for role, code in self._codes.items():
            if secrets.compare_digest(digits, code.encode()):
                self.issue(role)
                return role
        self._failed_attempts += 1
        lockout_count, attempts_since_lockout = divmod(self._failed_attempts, ATTEMPTS_PER_LOCKOUT)
        if not attempts_since_lockout:
            self._locked_until = self._clock() + BASE_LOCKOUT_S * 2 ** (lockout_count - 1)
            self._print_message(f"{ATTEMPTS_PER_LOCKOUT} wrong pairing codes: pairing is locked for a while.")
        raise Refusal("wrong_code", "that is not the code printed in the server's terminal")


async def authenticate(hello: Hello, store: AuthoringStore, pairing_codes: PairingCodes | None) -> AuthResult:
    """Authenticate a client by its token or pairing code.

    A client may request a lower role than it was granted, but not a higher one. Without a requested role, it
    must be an operator. `pairing_codes` is None on loopback, where no pairing is required.

    Raises:
        Refusal: If the device is not paired, the code is rejected, or the requested role is not allowed.
    """
    token, new_token = hello.token, None
    granted_role = await asyncio.to_thread(store.get_device_role, token) if token and pairing_codes else None
    if pairing_codes and hello.code:
        granted_role = pairing_codes.redeem(hello.code)
        token = new_token = await asyncio.to_thread(store.pair_device, granted_role)
    if pairing_codes and not granted_role:
        raise Refusal("unpaired", "this device is not paired; enter the code in the server's terminal")
    if granted_role == "participant" and hello.role == "operator":
        raise Refusal("forbidden", "role 'operator' is not allowed: this device is paired as a participant")
    if granted_role == "participant" and not hello.role:
        raise Refusal(
            "unpaired",
            "this device was paired for a study; to author, enter the code in the server's terminal",
        )
    if hello.role == "participant":
        return AuthResult("participant", compute_digest((token or "").encode()), new_token)
    return AuthResult("operator", OPERATOR_OWNER, new_token)
