# The server, from the Debian package. docs/install.md says how to run it.
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/install-packages.sh scripts/
RUN scripts/install-packages.sh build deb
COPY . .
RUN make deb

FROM debian:12-slim
COPY --from=build /src/build/depmirror_*.deb /tmp/
# The user's id is fixed, so that a volume outlives the image.
RUN useradd --system --uid 841 --user-group --home-dir /var/lib/depmirror depmirror \
    && apt-get update \
    && apt-get install -y --no-install-recommends /tmp/depmirror_*.deb curl tini \
    && rm -rf /tmp/depmirror_*.deb /var/lib/apt/lists/*
USER depmirror
ENV XDG_DATA_HOME=/var/lib
VOLUME /var/lib/depmirror
EXPOSE 8417
HEALTHCHECK CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8417/-/health"]
# tini reaps the children that a killed git leaves.
ENTRYPOINT ["tini", "--", "depmirror"]
# It refuses to start until serve.allow or serve.token says who may use it.
CMD ["serve", "--listen", "0.0.0.0:8417"]
