#!/usr/bin/env python3
"""Posts the JSON lines on standard input as the plugin does: one blocking request at a time, each on a new connection."""

import http.client
import sys

for line in sys.stdin.buffer:
    connection = http.client.HTTPConnection("127.0.0.1", 8080)
    connection.request("POST", "/jobs", line.rstrip(), {"Content-Type": "application/json"})
    connection.getresponse().read()
    connection.close()
