# A service whose programs need no proxy settings: the sidecar filters all that leaves it.
# Name the two images below, and put your rules in settings/sandbox.json. See docs/containers.md.
#
# Then run `docker compose up`. The app starts once the sidecar's health check passes; podman runs those only under systemd.
# A restarted sidecar has a new network. The app stays in the old one, with no way out, until it is restarted too.
services:
  egressbox:
    image: registry.example.com/egressbox:latest
    command: [attach, --self, --name=app, --config=/etc/egressbox-sidecar/sandbox.json, --log-stdout]
    # Docker gives an added capability to uid 0 only.
    user: "0:0"
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    security_opt: [no-new-privileges]
    read_only: true
    tmpfs: [/run/egressbox-state]
    environment:
      XDG_STATE_HOME: /run/egressbox-state
    volumes:
      # The folder, so that an edit is followed even if it replaces the file.
      - ./settings:/etc/egressbox-sidecar:ro
      # Docker's resolver at 127.0.0.11 forwards from inside this network, where the rules would capture it.
      # The file must name no loopback address: with systemd-resolved, set RESOLV_CONF=/run/systemd/resolve/resolv.conf.
      - ${RESOLV_CONF:-/etc/resolv.conf}:/etc/resolv.conf:ro
    healthcheck:
      test: [CMD, /usr/bin/egressbox, attach, --self, --check]
      interval: 2s
      retries: 15
    # The network is the sidecar's, so the app's ports are published here.
    ports: ["127.0.0.1:8080:8080"]

  app:
    image: registry.example.com/app:latest
    network_mode: service:egressbox
    depends_on:
      egressbox: { condition: service_healthy }
    # NET_RAW, which Docker grants, gets round the filter, and the sidecar cannot see the app's processes to check.
    cap_drop: [NET_RAW]
