"""`understudy serve` in a subprocess, on a free loopback port."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager


@contextmanager
def start_server(*arguments, **environment):
    """Yield `send_request(path, body=None, headers=None)`, which returns the status and the parsed response."""
    command = ["understudy", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            url = next(match[0] for line in process.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))

            def send_request(path, body=None, headers=None):
                data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
                request = urllib.request.Request(url + path, data, headers or {})
                try:
                    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                        return response.status, json.load(response)
                except urllib.error.HTTPError as error:
                    return error.code, json.load(error)

            yield send_request
        finally:
            process.terminate()
