"""What a provider's error means: try again, stop the model, or record it and go on."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from toolexp.llm.request import Failure


class Stop(Exception):
    """No request to this model can succeed until the user acts."""


class Transient(Exception):
    """An attempt that may go better next time, after the `wait` that the server asked for."""

    def __init__(
        self,
        kind: Literal["limited", "failed", "unreachable", "timeout"],
        reason: str,
        wait: float | None = None,
    ) -> None:
        super().__init__(kind, reason, wait)
        self.kind, self.reason, self.wait = kind, reason, wait


class Malformed(Exception):
    """The provider reported the model's unparsable call as an error."""


_MALFORMED = (
    r"malformed_function_call|error parsing tool call|tool_use_failed|failed to parse tool call"
    r"|failed to parse input at pos|output that does not match the expected"
    r"|invalid sequence as part of tooluse"
)
_CREDIT = (
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|exceeded_current_quota"
    r"|billing_hard_limit|specified (\w+ )?api usage limits"
)
_DAILY = r"per[ _-]?day|\blimit: 0\b"
_NO_MODEL = (
    r"model_not_found|model not exist|not a valid model|model identifier is invalid"
    r"|invalid model|llm provider not provided"
)
_OVERFLOW = r"exceeds the (available )?context|context_length_exceeded|longer than the context"
_UNREACHABLE = r"connection error|cannot connect|connection (refused|reset)|server disconnected"


def classify(error: Exception, secrets: list[str], sent: bool) -> Exception:
    """Our exception for litellm's. `sent` is whether litellm got as far as building a body."""
    names = {kind.__name__ for kind in type(error).__mro__}
    status = getattr(error, "status_code", 500)
    text = f"{error} {getattr(error, 'body', None) or ''}".lower()
    reason = scrub(str(error), secrets)
    if re.search(_MALFORMED, text):
        return Malformed(reason)
    if status == 402 or re.search(_CREDIT, text):
        return Stop(f"its credit is spent; check the account's billing ({reason})")
    if status == 429 and re.search(_DAILY, text):
        return Stop(f"its daily quota is spent; check the account's billing ({reason})")
    if "ContextWindowExceededError" in names or re.search(_OVERFLOW, text):
        return Failure("overflow", reason)
    if "ContentPolicyViolationError" in names or (status == 403 and "moderation" in text):
        return Failure("error", reason)
    if status in (401, 403):
        return Stop(f"its key is missing or was refused ({reason})")
    if status == 404 and "no endpoints found that" in text:  # OpenRouter, for one parameter
        return Failure("unsupported", reason)
    if status == 404 or re.search(_NO_MODEL, text):
        return Stop(f"the model or its address is unknown ({reason})")
    if status in (400, 413, 422) or not sent:
        return Failure("unsupported" if status in (400, 413, 422) else "error", reason)
    if status == 429:
        return Transient("limited", reason, _retry_after(error, text))
    if "Timeout" in names:
        return Transient("timeout", reason)
    kind: Literal["unreachable", "failed"]
    kind = "unreachable" if re.search(_UNREACHABLE, text) else "failed"
    return Transient(kind, reason, _retry_after(error, text))


def scrub(text: str, secrets: list[str]) -> str:
    """One short line with no key in it, whole or part-masked as providers echo them."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    text = re.sub(r"\b(sk-|AIza|gsk_)[\w*.-]{8,}", "[key]", text)
    text = re.sub(r"litellm\.\w+: |Traceback \(most recent.*", "", text, flags=re.DOTALL)
    return " ".join(text.split())[:400]


def _retry_after(error: Exception, text: str) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    if date := parsedate_tz(value):
        return max(0, mktime_tz(date) - time.time())
    seconds = re.fullmatch(r"(\d+\.?\d*)", value) or re.search(r"retrydelay\W+(\d+\.?\d*)s", text)
    return float(seconds[1]) if seconds else None
