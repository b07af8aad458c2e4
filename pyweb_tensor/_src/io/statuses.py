"""What a server's answer means, and when to ask again."""

import re
from typing import Any

# These are the figures of `huggingface_hub`.
RETRIES = 5
MAX_BACKOFF_SECONDS = 8

MAX_WAIT_SECONDS = 600  # A server that asks for longer is not waited for.
MISSING = (404, 410)
HUB_ERRORS = {  # By the header X-Error-Code.
    "GatedRepo": "the model is gated, so it needs a login that its owner has accepted",
    "RevisionNotFound": "the model has no such revision on the Hub",
    "RepoNotFound": "the Hub has no public model of that name; check the spelling",
    "EntryNotFound": "the model has no such file on the Hub",
    "EgressLimitReached": "the account has used up its allowance of downloads from the Hub",
}


class UnclearError(OSError):
    """An answer that is a failure from most hosts, but by which some say that a file is missing."""

    def __init__(self, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.answer = answer


def is_transient(status: int) -> bool:
    """501 is what a server that lacks a method always says."""
    return status in (408, 429) or (status >= 500 and status != 501)


def status_error(url: str, status: int, headers: Any) -> OSError:
    code = headers.get("x-error-code")
    message = f"cannot fetch {url}: status {status}"
    if code and code in HUB_ERRORS:
        kind = FileNotFoundError if code == "EntryNotFound" else OSError
        return kind(f"{message}; {HUB_ERRORS[code]}")
    if status in MISSING:
        return FileNotFoundError(message)
    if is_transient(status):
        state = "limits requests from this address" if status == 429 else "is failing"
        return OSError(f"{message}; the server {state}, so try again later")
    return UnclearError(message, f"status {status}")


def retry_delay(status: int, headers: Any, retries: int) -> float | None:
    """The seconds to wait after so many retries, or None to give up."""
    if not is_transient(status) or retries >= RETRIES:
        return None
    spent = re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("ratelimit") or "")
    asked = spent[1] if spent and status == 429 else (headers.get("retry-after") or "").strip()
    if not asked.isdecimal():
        return float(min(2**retries, MAX_BACKOFF_SECONDS))
    return float(asked) + 1 if float(asked) <= MAX_WAIT_SECONDS else None  # It is rounded down.
