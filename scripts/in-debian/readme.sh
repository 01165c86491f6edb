#!/bin/sh
# Runs the README's two commands, `make run` and `make test`, in a chroot of test-in-debian.sh.
set -eu

log=/tmp/make-run.log
: >$log
# The chroot shares the machine's network, so take a free port, and keep away from upstream.
setsid make run ARGS='--listen 127.0.0.1:0 --offline' >$log 2>&1 &
make=$!
until url=$(grep -o -m 1 'http://127\.0\.0\.1:[0-9]*' $log | head -n 1) && test -n "$url" &&
    curl -fs --noproxy '*' "$url/-/health" >/dev/null; do
    kill -0 $make 2>/dev/null || { cat $log && echo "error: make run did not serve" >&2 && exit 1; }
    sleep 1
done
grep -A 5 'warning:' $log || true

# doctor makes git, curl and other clients fetch a page through the intercepted TLS.
(
    eval "$(curl -fsS --noproxy '*' "$url/-/setup.sh")"
    build/depmirror doctor --proxy "$url" --data mirror-data --parent-proxy none
)
kill -TERM -$make
wait $make || true

make test ARGS="${PYTEST_ARGS-}"
