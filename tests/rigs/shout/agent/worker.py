import os
import socket
import ssl

from ..member import MemberContext
from .tls import context


def main():
    member, told = MemberContext(), os.environ
    name, ending = told["CLUSTER_GATEWAY_MEMBER"], member.settings("shout.json")["ending"]
    address = told["CLUSTER_GATEWAY_SCHEDULER_HOST"], int(told["CLUSTER_GATEWAY_PORT_WORKERS"])
    tls = context(member.files, ssl.Purpose.SERVER_AUTH)
    with tls.wrap_socket(socket.create_connection(address)) as scheduler:
        scheduler.sendall(f"{name}\n".encode())
        for line in scheduler.makefile():
            scheduler.sendall(f"{name} {line.strip().upper()}{ending}\n".encode())
