"""Conversion of exceptions to protocol `error` messages."""

import logging

from pydantic import ValidationError

from emospace_server.errors import InputError, ModelError, format_error, is_out_of_memory
from emospace_server.protocol import Error, ErrorCode, Refusal
from emospace_server.storage.database import StorageError

logger = logging.getLogger(__name__)

ERROR_CODES: dict[type[Exception], ErrorCode] = {
    StorageError: "storage",
    ModelError: "model",
    InputError: "invalid",
    ValidationError: "invalid",
}


def to_error_message(error: Exception, about: str | None = None) -> Error:
    """Convert `error` to a message for the client, and clear its tracebacks.

    Traceback frames would keep an upload or a tensor alive until the next garbage collection.

    Args:
        error: The exception to report.
        about: The id of the answer, command or job that failed.
    """
    message = _build_error_message(error, about)
    cause: BaseException | None = error
    while cause:
        cause.__traceback__, cause = None, cause.__context__
    return message


def _build_error_message(error: Exception, about: str | None) -> Error:
    if isinstance(error, Refusal):
        return error.message.model_copy(update={"about": error.message.about or about})
    text = format_error(error)[:500]
    if is_out_of_memory(error):
        hint = "close other programs, or use a smaller model or picture"
        return Error(code="memory", text=f"the server ran out of memory; {hint}", about=about)
    for error_type, code in ERROR_CODES.items():
        if isinstance(error, error_type):
            return Error(code=code, text=text, about=about)
    logger.error("Internal error in EmoSpace; please report it.", exc_info=error)
    return Error(code="internal", text="internal server error; its terminal has the details", about=about)
