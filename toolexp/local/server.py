"""One loaded model, which reuses earlier work only where that cannot change a reply."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache
from http.client import HTTPConnection, HTTPException
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from toolexp.local import weights
from toolexp.local.catalog import CONTEXT

Tokens = tuple[int, ...]
UNUSED = 0  # <|endoftext|>, which no prompt holds


class Server:
    """llama.cpp in a child process. Not thread-safe, except for `close`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tokenize = lru_cache(256)(self._tokenize)
        self._key = secrets.token_urlsafe()
        self._held: Sequence[Tokens] = ()
        setup = json.dumps([str(weights.path(name)), CONTEXT, self._key])
        host = [sys.executable, "-P", str(Path(__file__).with_name("host.py"))]
        with TemporaryFile() as log:
            self._child = subprocess.Popen(
                host,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Spinning threads are no faster on idle cores, and far slower on busy ones.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
                start_new_session=True,  # an interrupt meant for other work must not reach it
            )
            assert self._child.stdin and self._child.stdout
            try:
                print(setup, file=self._child.stdin, flush=True)
                self._address = self._child.stdout.readline().strip().removeprefix("http://")
                if not self._address:
                    log.seek(0)
                    reason = log.read().decode(errors="replace")[-500:]
                    raise RuntimeError(f"could not load {weights.path(name)}: {reason}")
            except BaseException:
                self.close()
                raise

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        """End the process at once; a request in flight fails."""
        with self._child:
            self._child.kill()

    def generate(self, blocks: Sequence[Tokens], **options: Any) -> dict[str, Any]:
        """Continue the prompt that `blocks` make up.

        Rounding depends on which tokens are evaluated together. So each block is always a batch
        of its own, and only whole blocks are reused: the reply is that of a fresh process.
        """
        kept = 0
        while kept < min(len(blocks) - 1, len(self._held)) and blocks[kept] == self._held[kept]:
            kept += 1
        if kept == len(self._held) or blocks[kept][0] == self._held[kept][0]:
            self.rewind(kept)  # or llama.cpp would keep the part of the block that matches
        for end in range(kept + 1, len(blocks)):
            self._evaluate(blocks[:end], n_predict=1)
        return self._evaluate(blocks, **options)

    def rewind(self, kept: int, **options: Any) -> dict[str, Any]:
        """Forget what follows the first `kept` blocks, by putting one unused token there."""
        return self._evaluate([*self._held[:kept], (UNUSED,)], n_predict=1, **options)

    def _evaluate(self, blocks: Sequence[Tokens], **options: Any) -> dict[str, Any]:
        self._held = blocks
        return self._post("/completion", prompt=[*chain(*blocks)], cache_prompt=True, **options)

    def _tokenize(self, text: str) -> Tokens:
        """The tokens of plain text: a marker such as <|im_end|> in it is spelt out."""
        return tuple(self._post("/tokenize", content=text, parse_special=False)["tokens"])

    def _post(self, route: str, **body: Any) -> dict[str, Any]:
        connection = HTTPConnection(self._address)
        try:
            headers = {"Authorization": f"Bearer {self._key}"}
            connection.request("POST", route, json.dumps(body).encode(), headers)
            answer: dict[str, Any] = json.load(connection.getresponse())
            if "error" in answer:
                raise RuntimeError(f"llama.cpp: {answer['error']['message']}")
            return answer
        except BaseException as error:
            self.close()  # we no longer know what it holds
            if isinstance(error, OSError | HTTPException):
                raise RuntimeError(f"the process that runs {self.name} ended") from error
            raise
        finally:
            connection.close()
