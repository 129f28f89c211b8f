"""Stands in for `claude`: completes the handshake, then runs the prompt's last paragraph as Python.

Where csa writes the prompts, as in later rounds and for a reviewer, STUB_SCRIPT is run instead, and can read `prompt`.
"""

import json
import os
import signal
import sys
import time


def emit(**message):
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def result(text="ok", **more):
    emit(**{"type": "result", "subtype": "success", "is_error": False, "result": text, "num_turns": 1, **more})


def sh(command):
    os.system(command)


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.02)


def hang():
    while True:
        signal.pause()


def serve():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    flags = dict(argument.split("=", 1) for argument in sys.argv if "=" in argument)
    with open(flags["--settings"]) as file:
        answers = {"initialize": {"hooks_applied": True}, "get_settings": {"effective": json.load(file)}}
    for line in sys.stdin:
        message = json.loads(line)
        if message["type"] == "control_request":
            answer = answers[message["request"]["subtype"]]
            emit(type="control_response", response={"request_id": message["request_id"], "response": answer})
        elif message["type"] == "user":
            emit(type="system", subtype="init", session_id=flags.get("--resume", "stub-session"), model="stub")
            emit(type="assistant", message={"content": [{"type": "text", "text": "working"}]})
            prompt = message["message"]["content"]
            exec(os.environ.get("STUB_SCRIPT") or prompt.rpartition("\n\n")[2], {**globals(), "prompt": prompt})


serve()
