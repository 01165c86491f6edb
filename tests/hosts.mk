# Tests on other systems than this one. The top Makefile includes this.

DISTROS ?= bullseye trixie
OLD_HOSTS ?= ubuntu-22.04 ubuntu-20.04 kylin-10 uos-20
CHROOTS ?= $(BUILD)/chroots

.PHONY: test-distros test-arm64 test-old-hosts

# Runs the command in $(2) for each $$name in $(1), and goes on after a failure.
for_each = failed=; for name in $(1); do $(2) || failed="$$failed $$name"; done; \
	test -z "$$failed" || { echo "error: these failed:$$failed" >&2; exit 1; }

test-distros test-old-hosts: export PYTEST_ARGS = $(ARGS)

test-distros:
	@scripts/install-packages.sh distros
	@$(call for_each,$(DISTROS),scripts/test-in-debian.sh $$name $(CHROOTS)/$$name readme)

test-arm64:
	@scripts/install-packages.sh distros
	@scripts/test-in-debian.sh bookworm $(CHROOTS)/bookworm-arm64 arm64

test-old-hosts:
	@scripts/install-packages.sh build test
	@$(call for_each,$(OLD_HOSTS),PYTHON=$(PYTHON) scripts/test-old-host.sh $$name $(BUILD)/$$name)
