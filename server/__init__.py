"""Serves the runtime, the pages and registered files to a browser, and carries binary messages to and from it."""

from webpte.server.channel import Channel
from webpte.server.server import STATIC, Server

__all__ = ["STATIC", "Channel", "Server"]
