"""Logs a token through Rich at many widths, with and without colour, and then fails."""

import logging
import os
import sys

from rich.console import Console
from rich.logging import RichHandler

log = logging.getLogger("client")
url = f"https://api.example.org/bot{os.environ['BOT_TOKEN']}/getUpdates"
for colour in (False, True):
    for width in range(60, 121, 4):
        console = Console(stderr=True, width=width, force_terminal=colour)
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[RichHandler(console=console)], force=True)
        log.info('HTTP Request: POST %s "HTTP/1.1 200 OK"', url)
        log.info(url)
        console.print(url, overflow="ellipsis", no_wrap=True, width=width - 10)
Console(stderr=True, width=60).print(url)
sys.exit(1)
