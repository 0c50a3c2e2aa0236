#!/usr/bin/python3
"""Stand-ins for chat platforms and the model on a container's loopback, and a way to use them.

    lab-chat [--platform NAME] [--bot N] [--chat ID] [--user ID] TEXT

sends a message and prints the bot's reply. Telegram has nine bots, whose tokens begin with
700000001: to 700000009:. Mattermost has one, which takes any token and gets direct messages only.

The model answers with its name and every user turn that it was shown. A turn that ends in
"wait N" delays it. One that ends in "run COMMAND" has it add what its terminal tool printed.

GET /lab/prompts lists what the model was asked, and GET /lab/sent what the bots sent.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import hashlib
import itertools
import json
import re
import socket
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

ADDRESS = ("127.0.0.1", 8099)
BOTS = range(1, 10)
TELEGRAM_CALL = re.compile(r"/bot70000000([1-9])(?::|%3A).*/(\w+)")
# These are from RFC 6455.
WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
TEXT, CLOSE, PING, PONG = b"\x81", b"\x88", b"\x89", b"\x8a"
REPLY_MARK = "was shown"

Json = dict[str, Any]

changed = threading.Condition()
# Later generations remember the ids that they have seen, also across a reboot.
ids = itertools.count(int(time.time()) % 10**7 * 100)
updates: dict[int, list[Json]] = {bot: [] for bot in BOTS}
websockets: list[socket.socket] = []
sent: list[Json] = []
prompts: list[Json] = []


def message(chat_id: int, text: str, sender: Json) -> Json:
    chat = {"id": chat_id, "type": "private" if chat_id > 0 else "supergroup", "title": "Lab"}
    return {
        "message_id": next(ids),
        "date": int(time.time()),
        "chat": chat,
        "from": sender,
        "text": text,
    }


def record(platform: str, bot: int, chat_id: int, text: str) -> None:
    with changed:
        sent.append({"platform": platform, "bot": bot, "chat": chat_id, "text": text})
        changed.notify_all()


def telegram(bot: int, method: str, form: Json) -> Any:
    account = {
        "id": 700000000 + bot,
        "is_bot": True,
        "first_name": "Lab",
        "username": "lab_bot" if bot == 1 else f"lab{bot}_bot",
    }
    queue = updates[bot]
    with changed:
        if method == "getMe":
            return account
        if method == "getUpdates":
            queue[:] = [
                found for found in queue if found["update_id"] >= int(form.get("offset", 0))
            ]
            changed.wait_for(lambda: queue, min(float(form.get("timeout", 0)), 1))
            return list(queue)
        if method == "deleteWebhook" and str(form.get("drop_pending_updates")).lower() == "true":
            queue.clear()
        if method in ("sendMessage", "editMessageText"):
            # Hermes escapes its replies for Telegram's Markdown.
            chat_id, text = int(form["chat_id"]), form["text"].replace("\\", "")
            record("telegram", bot, chat_id, text)
            return message(chat_id, text, account)
        return True


def say_on_telegram(request: Json) -> None:
    sender = {"id": request["user"], "is_bot": False, "first_name": "User"}
    updates[request["bot"]].append(
        {"update_id": next(ids), "message": message(request["chat"], request["text"], sender)}
    )
    changed.notify_all()


def say_on_mattermost(request: Json) -> None:
    post = {
        "id": str(next(ids)),
        "channel_id": str(request["chat"]),
        "user_id": str(request["user"]),
        "message": request["text"],
    }
    event = json.dumps({"event": "posted", "data": {"channel_type": "D", "post": json.dumps(post)}})
    size = bytes([len(event)]) if len(event) < 126 else b"\x7e" + len(event).to_bytes(2, "big")
    # Hermes calls itself connected before it has opened its socket.
    changed.wait_for(lambda: websockets, request["timeout"])
    for listener in websockets:
        listener.sendall(TEXT + size + event.encode())


PLATFORMS = {"telegram": say_on_telegram, "mattermost": say_on_mattermost}


def chat(request: Json) -> str | None:
    def replies() -> list[str]:
        place = ("platform", "bot", "chat")
        ours = (
            found["text"]
            for found in sent[start:]
            if all(found[key] == request[key] for key in place)
        )
        return [text for text in ours if REPLY_MARK in text and request["text"] in text]

    deadline = time.monotonic() + request["timeout"]
    with changed:
        start = len(sent)
        PLATFORMS[request["platform"]](request)
        return replies()[0] if changed.wait_for(replies, deadline - time.monotonic()) else None


def complete(request: Json) -> Json:
    prompts.append(request)
    turns = [str(found["content"]) for found in request["messages"] if found["role"] == "user"]
    turns = [re.sub(r"(?s)\s*\[System note.*\]\s*", "", turn) for turn in turns]
    if delay := re.search(r"\bwait (\d+)$", turns[-1]):
        time.sleep(int(delay[1]))
    text = f"{request['model']} {REPLY_MARK}: " + " / ".join(turn[-200:] for turn in turns)
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"content": f"{text} => {tool_output(last['content'])}"}
    # Hermes also quotes a turn when it asks for a title, but then it offers no tools.
    if request.get("tools") and (command := re.search(r"\brun (.+)$", turns[-1])):
        function = {"name": "terminal", "arguments": json.dumps({"command": command[1]})}
        call = {"index": 0, "id": f"call_{next(ids)}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}
    return {"content": text}


def tool_output(result: str) -> str:
    """What the command printed or, if it did not run, all that Hermes said instead."""
    with contextlib.suppress(ValueError):
        parsed, _ = json.JSONDecoder().raw_decode(result)
        if not parsed.get("error"):
            return str(parsed["output"])
    return result


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/lab/prompts":
            self.answer(prompts)
        elif self.path == "/lab/sent":
            self.answer(sent)
        elif self.path == "/api/v4/users/me":
            self.answer({"id": "lab-bot", "username": "lab_bot"})
        elif self.path == "/api/v4/websocket":
            self.websocket()
        else:
            self.answer({}, 404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        if call := TELEGRAM_CALL.fullmatch(self.path):
            self.answer({"ok": True, "result": telegram(int(call[1]), call[2], request)})
        elif self.path.startswith("/bot"):
            self.answer({"ok": False, "error_code": 401, "description": "Unauthorized"}, 401)
        elif self.path == "/api/v4/posts":
            record("mattermost", 1, int(request["channel_id"]), request["message"])
            self.answer({"id": str(next(ids))})
        elif self.path.endswith("/typing"):
            self.answer({})
        elif self.path == "/lab/chat":
            self.answer(chat(request))
        elif self.path == "/v1/chat/completions":
            self.model(request)
        else:
            self.answer({}, 404)

    def websocket(self) -> None:
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode())
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(proof.digest())
        )
        with changed:
            websockets.append(self.connection)
            changed.notify_all()
        # Hermes' frames are few and small, so each read is one frame.
        with contextlib.suppress(ConnectionError):
            while (kind := self.connection.recv(4096)[:1]) not in (b"", CLOSE):
                if kind == PING:
                    self.wfile.write(PONG + b"\0")
        with changed:
            websockets.remove(self.connection)

    def model(self, request: Json) -> None:
        said = {"role": "assistant", **complete(request)}
        choice = {
            "index": 0,
            "finish_reason": "tool_calls" if "tool_calls" in said else "stop",
            "delta" if request.get("stream") else "message": said,
        }
        completion = {"id": "lab", "created": 0, "model": request["model"], "choices": [choice]}
        if request.get("stream"):
            self.send(
                200, "text/event-stream", f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n"
            )
        else:
            self.answer(completion)

    def answer(self, value: Any, status: int = 200) -> None:
        self.send(status, "application/json", json.dumps(value))

    def send(self, status: int, kind: str, text: str) -> None:
        # A gateway that stops leaves its poll unanswered.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--platform", choices=PLATFORMS, default="telegram")
    parser.add_argument("--bot", type=int, choices=BOTS, default=1)
    parser.add_argument("--chat", type=int, default=41)
    parser.add_argument("--user", type=int, default=41)
    parser.add_argument("--timeout", type=float, default=60)
    parser.add_argument("text", nargs="?", default="hello")
    options = parser.parse_args()
    if options.platform == "mattermost" and options.bot != 1:
        parser.error("Mattermost has one bot; leave out --bot")
    if options.serve:
        ThreadingHTTPServer(ADDRESS, Handler).serve_forever()
    url = f"http://{ADDRESS[0]}:{ADDRESS[1]}/lab/chat"
    with urllib.request.urlopen(url, json.dumps(vars(options)).encode()) as response:
        reply = json.load(response)
    if reply is None:
        sys.exit("the bot did not answer")
    print(reply)


if __name__ == "__main__":
    main()
