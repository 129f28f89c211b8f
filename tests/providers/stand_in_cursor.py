"""Stands in for Cursor's CLI: print mode as documented, with the scripted model behind it."""

import argparse
import json
import os
import signal
import subprocess
import sys
import uuid
from http.client import HTTPConnection
from pathlib import Path

ERRORS = {
    401: "Error: Authentication required. Please run 'agent login' first, or set CURSOR_API_KEY.",
    404: "Cannot use this model.",
    429: "Error: You've hit your usage limit.",
}


def parse_flags():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--version", action="version", version="2026.10.01-stand-in")
    for flag in ("--print", "--trust"):
        parser.add_argument(flag, action="store_true", required=True)
    parser.add_argument("--output-format", choices=["stream-json"], required=True)
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--mode", choices=["ask", "plan"])
    for flag in ("--workspace", "--model", "--resume"):
        parser.add_argument(flag)
    return parser.parse_args()


def ask_model(history):
    connection = HTTPConnection(os.environ["STAND_IN_MODEL"])
    connection.request(
        "POST", "/v1/messages", json.dumps({"messages": history, "tools": ["any"], "model": flags.model})
    )
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(ERRORS.get(response.status, f"Error: HTTP {response.status}"))
    events = [json.loads(line[5:]) for line in response if line.startswith(b"data:")]
    blocks = [event["content_block"] for event in events if event["type"] == "content_block_start"]
    deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
    return [{**block, **delta, "type": block["type"]} for block, delta in zip(blocks, deltas, strict=True)]


def run_tool(name, args):
    if name == "read":
        return {"success": {"content": Path(args["path"]).read_text()}}
    if flags.mode or not flags.force:
        return {"rejected": {"reason": "not in this mode"}}
    if name == "write":
        Path(args["path"]).write_text(args["fileText"])
        return {"success": {"path": args["path"]}}
    done = subprocess.run(["bash", "-c", args["command"]], capture_output=True, text=True, start_new_session=True)
    return {"success": {"exitCode": done.returncode, "stdout": done.stdout}}


def emit(**event):
    print(json.dumps({**event, "session_id": chat.name}), flush=True)


def call_tool(block):
    key, args = f"{block['name']}ToolCall", json.loads(block["partial_json"])
    emit(type="tool_call", subtype="started", call_id=block["id"], tool_call={key: {"args": args}})
    result = run_tool(block["name"], args)
    emit(type="tool_call", subtype="completed", call_id=block["id"], tool_call={key: {"args": args, "result": result}})
    return result


def converse(history):
    said, blocks = [], [{"type": "tool_use"}]
    while any(block["type"] == "tool_use" for block in blocks):
        chat.write_text(json.dumps(history))
        blocks = ask_model(history)
        for block in blocks:
            if block["type"] == "text":
                said.append(block["text"])
                emit(type="assistant", message={"role": "assistant", "content": [block]})
            history.append(block if block["type"] == "text" else call_tool(block))
    chat.write_text(json.dumps(history))
    emit(type="result", subtype="success", is_error=False, duration_ms=1, result="".join(said))


signal.signal(signal.SIGINT, signal.SIG_DFL)
flags = parse_flags()
chats = Path.home() / ".cursor/chats"
chats.mkdir(parents=True, exist_ok=True)
# The documentation does not say what an unknown id does, so this is the worse of the two things that it could do.
chat = chats / (flags.resume if flags.resume and (chats / flags.resume).exists() else str(uuid.uuid4()))
emit(type="system", subtype="init", apiKeySource="env", cwd=flags.workspace, model=flags.model or "Auto")
converse([*(json.loads(chat.read_text()) if chat.exists() else []), {"role": "user", "content": sys.stdin.read()}])
