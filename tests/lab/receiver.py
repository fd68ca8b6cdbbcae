#!/usr/bin/env python3
"""A billing endpoint for the tests and the benchmark. It appends each request to FOLDER/received as a line of JSON.

FOLDER/answers, if it exists, is a JSON object from a job id, or "*", to the answers for that record's first try, its
second, and so on; the last one stands. An answer is "hang", "drop", or a status with an optional header after it.
"""

import argparse
import asyncio
import collections
import json
import ssl
import time
from pathlib import Path


class Receiver:
    def __init__(self, folder: Path, delay: float) -> None:
        self.rules = folder / "answers"
        self.log = (folder / "received").open("a", buffering=1)
        self.delay = delay
        self.tries: collections.Counter[tuple[str, str]] = collections.Counter()
        self.under_way = 0

    def answer(self, key: str, body: str) -> str:
        if not self.rules.exists():
            return "200"
        text = self.rules.read_text()
        rules = json.loads(text)
        answers = rules.get(str(json.loads(body)["job_id"]), rules.get("*", ["200"]))
        self.tries[text, key] += 1
        return answers[min(self.tries[text, key], len(answers)) - 1]

    async def exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        body = (await reader.readexactly(int(headers.get("content-length", 0)))).decode()
        answer = self.answer(headers.get("idempotency-key", ""), body)
        self.under_way += 1
        entry = {"time": time.time(), "request": request, "headers": headers, "body": body, "load": self.under_way}
        print(json.dumps(entry), file=self.log)
        try:
            await (reader.read() if answer == "hang" else asyncio.sleep(self.delay))
        finally:
            self.under_way -= 1
        if answer in ("hang", "drop"):
            return False
        status, _, header = answer.partition(" ")
        # As careless as some real ones: an error quotes the request's headers.
        text = "" if status.startswith("2") else f"no \x1b[31mthanks: {headers.get('authorization')}"
        head = filter(None, [f"HTTP/1.1 {status} Lab", f"Content-Length: {len(text)}", header])
        writer.write(("\r\n".join(head) + "\r\n\r\n" + text).encode())
        return True

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while await self.exchange(reader, writer):
                pass
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--delay", type=float, default=0.005, help="seconds that each request takes")
    args = parser.parse_args()
    receiver = Receiver(args.folder, args.delay)
    # The lab's certificate for db.test, which wrong.test shares an address with.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(args.folder / "server/cert.pem", args.folder / "server/key.pem")
    await asyncio.start_server(receiver.serve, "10.99.0.2", 8443, ssl=tls)
    server = await asyncio.start_server(receiver.serve, "127.0.0.1", 8080)
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main())
