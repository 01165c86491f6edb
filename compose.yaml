# The server, for this machine and for containers on the network `depmirror`.
# docs/install.md says how to open it to a team.
services:
  depmirror:
    build: .
    image: depmirror
    # Through the published port, this machine's clients come from the network's gateway.
    command: [serve, --listen, "0.0.0.0:8417", --set, serve.allow=172.28.84.0/24]
    ports:
      - "127.0.0.1:8417:8417"
    volumes:
      - mirror:/var/lib/depmirror
    restart: unless-stopped
    stop_grace_period: 45s # longer than serve.drain
    read_only: true
    tmpfs:
      - /tmp
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  mirror:

networks:
  default:
    name: depmirror
    ipam:
      config:
        - subnet: 172.28.84.0/24
