"""Tests of pairing, roles and the TLS certificate."""

import hashlib
import sys
from contextlib import closing

import pytest
from websockets.exceptions import InvalidMessage

from emospace_server import protocol as p
from emospace_server.client import Client
from emospace_server.errors import InputError
from emospace_server.panels.widgets import Panel
from emospace_server.server import tls
from emospace_server.server.auth import ATTEMPTS_PER_LOCKOUT, BASE_LOCKOUT_S, PairingCodes
from emospace_server.storage.authoring_store import AuthoringStore
from tests.servers import LoopbackServer, wait_until

pytestmark = pytest.mark.headset


@pytest.fixture
def lan_server(tmp_path):
    with LoopbackServer(tmp_path, lan=True) as server:
        yield server


def get_handshake_error_code(server, **hello):
    with pytest.raises(p.Refusal) as exc_info:
        server.connect_client(**hello)
    return exc_info.value.message.code


def pair_device(server, role):
    code = server.get_pairing_code(role)
    with server.connect_client(code=f" {code[:3]}-{code[3:]}") as client:
        wait_until(lambda: server.get_pairing_code(role) != code)
        assert client.welcome.role == role
        return client.welcome.token


def test_unpaired_device_wrong_code_and_plaintext_are_rejected(lan_server):
    assert (
        get_handshake_error_code(lan_server)
        == get_handshake_error_code(lan_server, token="made-up")
        == "unpaired"
    )
    assert (
        get_handshake_error_code(lan_server, code="12345")
        == get_handshake_error_code(lan_server, code="١٢٣")
        == "wrong_code"
    )
    with pytest.raises((InvalidMessage, ConnectionError)):
        Client(lan_server.ws.replace("wss", "ws"))


def test_code_is_single_use_and_credentials_survive_restart(lan_server):
    code, fingerprint = lan_server.get_pairing_code(), lan_server.fingerprint
    token = pair_device(lan_server, "operator")
    assert get_handshake_error_code(lan_server, code=code) == "wrong_code"
    with lan_server.restart().connect_client(token=token) as client:
        assert hashlib.sha256(client.socket.socket.getpeercert(True)).hexdigest() == fingerprint
        assert client.render("joy").recipe.mood == "joy"
    assert not any(token.encode() in file.read_bytes() for file in lan_server.data.glob("emospace.sqlite*"))


def test_lockout_blocks_pairing_but_not_paired_devices(lan_server):
    token = pair_device(lan_server, "operator")
    assert {
        get_handshake_error_code(lan_server, code=str(guess)) for guess in range(ATTEMPTS_PER_LOCKOUT)
    } == {"wrong_code"}
    assert get_handshake_error_code(lan_server, code=lan_server.get_pairing_code()) == "locked"
    lan_server.connect_client(token=token).close()


def create_participant_token(server):
    """Return the token of a device that a study paired in the same data directory."""
    with closing(AuthoringStore(server.data)) as store:
        return store.pair_device("participant")


def test_participant_device_is_asked_for_operator_code(lan_server):
    token, code = create_participant_token(lan_server), lan_server.get_pairing_code()
    with pytest.raises(p.Refusal, match="paired for a study") as exc_info:
        lan_server.connect_client(token=token)
    assert exc_info.value.message.code == "unpaired"
    with lan_server.connect_client(token=token, code=code) as client:
        assert client.wait(Panel).id == "author"
    assert "next participant" not in lan_server.output


def test_participant_device_can_author_on_loopback(server):
    with server.connect_client(token=create_participant_token(server)) as client:
        assert client.wait(Panel).id == "author"


def test_participant_token_has_no_operator_permissions(lan_server):
    token = create_participant_token(lan_server)
    assert get_handshake_error_code(lan_server, token=token, role="operator") == "forbidden"
    with lan_server.connect_client(token=pair_device(lan_server, "operator")) as operator:
        final, question = operator.render(), operator.ask("rate")
        with lan_server.connect_client(
            token=token, role="participant", resume=operator.welcome.session
        ) as participant:
            assert not participant.welcome.resumed and participant.wait(Panel).id == "waiting"
            for message in (p.Prompt(mood="joy"), p.Save(picture=final.picture), p.Upload(image=b"")):
                participant.send(message)
                assert participant.wait(p.Error).code == "forbidden"
            participant.send(p.Answer(id="a", question=question, value=1, picture=final.picture, rt_ms=1))
            assert "no such question" in participant.wait(p.Error).text
            assert participant.final is None
        operator.answer(question, 7)


def test_unpair_revokes_all_tokens(lan_server):
    token = pair_device(lan_server, "operator")
    lan_server.command.append("--unpair")
    assert get_handshake_error_code(lan_server.restart(), token=token) == "unpaired"


def test_lockout_allows_55_attempts_per_day_and_expires():
    clock_s, printed_lines, attempt_count = 0, [], 0
    codes = PairingCodes(printed_lines.append, clock=lambda: clock_s)
    codes.issue("operator")
    for clock_s in range(0, 24 * 3600, BASE_LOCKOUT_S // 6):  # noqa: B007
        with pytest.raises(p.Refusal) as exc_info:
            codes.redeem("0")
        attempt_count += exc_info.value.message.code == "wrong_code"
    assert attempt_count == 55
    clock_s *= 2
    assert codes.redeem(printed_lines[0][-7:]) == "operator"


def test_key_file_is_private_and_corruption_is_reported(tmp_path):
    tls.create_ssl_context(tmp_path, [])
    assert sys.platform == "win32" or (tmp_path / tls.CERTIFICATE_FILENAME).stat().st_mode & 0o077 == 0
    (tmp_path / tls.CERTIFICATE_FILENAME).write_bytes(b"")
    with pytest.raises(InputError, match="damaged; delete it"):
        tls.create_ssl_context(tmp_path, [])
