"""What a provider's error means: try again, stop the model, or record it and go on."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from toolexp.llm.request import Failure


class Stop(Exception):
    """No request to this model can succeed until the user acts."""


class Transient(Exception):
    """An attempt that may go better next time, after the `wait` that the server asked for.

    `lost` is for a transport whose worker died with the request.
    """

    def __init__(
        self,
        kind: Literal["limited", "failed", "unreachable", "timeout", "lost"],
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
# Dropping a parameter, as litellm advises, is what we must not do.
_NOISE = r"litellm\.\w+: |(Traceback \(most|To drop |Send only the|Handle with `|File an issue).*"
_UNREACHABLE = r"connection error|cannot connect|connection (refused|reset)|server disconnected"


def classify(error: Exception, message: str, sent: bool) -> Exception:
    """Our exception for litellm's, whose `message` comes with its keys scrubbed.

    `sent` is whether litellm got as far as building a body.
    """
    names = {kind.__name__ for kind in type(error).__mro__}
    status = getattr(error, "status_code", 500)
    headers = getattr(error, "litellm_response_headers", None) or {}
    text = f"{error} {getattr(error, 'body', None) or ''}".lower()
    reason = " ".join(re.sub(_NOISE, "", message, flags=re.DOTALL).split())[:400]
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
    if status in (401, 403) or (not sent and "credentials" in text):
        return Stop(f"its key is missing or was refused ({reason})")
    if status == 404 and "no endpoints found that" in text:  # OpenRouter, for one parameter
        return Failure("unsupported", reason)
    if status == 404 or re.search(_NO_MODEL, text):
        return Stop(f"the model or its address is unknown ({reason})")
    # litellm gives these codes also to a 200 that holds an error or that it cannot read.
    refused = headers and "error converting to valid response" not in text
    if status in (400, 413, 422) and (refused or not sent):
        return Failure("unsupported", reason)
    if not sent:
        return Failure("error", reason)
    if status == 429:
        return Transient("limited", reason, _retry_after(headers, text))
    if "Timeout" in names:
        return Transient("timeout", reason)
    kind: Literal["unreachable", "failed"]
    kind = "unreachable" if re.search(_UNREACHABLE, text) else "failed"
    return Transient(kind, reason, _retry_after(headers, text))


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    value = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    if date := parsedate_tz(value):
        return max(0, mktime_tz(date) - time.time())
    seconds = re.fullmatch(r"(\d+\.?\d*)", value) or re.search(r"retrydelay\W+(\d+\.?\d*)s", text)
    return float(seconds[1]) if seconds else None
