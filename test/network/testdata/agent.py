"""Does a test's bidding inside a sandbox. Standard input is a packet socket."""
import json
import socket
import subprocess

test = socket.socket(fileno=0)
while packet := test.recv(1 << 16):
    order = json.loads(packet)
    if order["Script"]:
        done = subprocess.run(["sh", "-c", order["Script"]], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = done.stdout[-30000:].decode(errors="replace")
        test.send(json.dumps({"Output": output, "Status": done.returncode}).encode())
        continue
    try:
        kind = socket.SOCK_DGRAM if order["Network"] == "udp" else socket.SOCK_STREAM
        family, _, _, _, address = socket.getaddrinfo(order["Host"], order["Port"], type=kind)[0]
        with socket.socket(family, kind) as made:
            made.connect(address)
            socket.send_fds(test, [b"{}"], [made.fileno()])
    except OSError as error:
        test.send(json.dumps({"Output": str(error), "Status": 1}).encode())
