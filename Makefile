# make                   build build/depmirror
# make run               install what is missing, build, and serve from mirror-data/
# make check             the unit tests, the fuzz seeds and a third of the suite, in two minutes
# make test              the unit tests, the fuzz seeds and the whole suite
# make test-unit         only the unit tests and the fuzz seeds
# make test-sanitized    `make test` under AddressSanitizer and UndefinedBehaviorSanitizer
# make test-threads      the concurrent tests under ThreadSanitizer
# make test-fleet        three nodes under load, with HAProxy and SeaweedFS
# make test-clients      record and replay Maven, Gradle, Bazel, conda, dnf, Conan and others
# make test-old-clients  the superbuild with git 2.17 and CMake 3.16
# make test-old-hosts    with the git, libcurl and OpenSSL versions of Ubuntu, Kylin and UOS
# make test-distros      `make run` and `make test` from a clean clone, on Debian 11 and 13; as root
# make test-arm64        cross-compile for arm64, and run the unit tests under QEMU; as root
# make test-new-clients  the superbuild, run, check and repair with the newest git and CMake
# make deb               a Debian package, in build/
# make portable          an archive that runs on any Linux, with its own libraries and git
# make test-packages     install each of those, and use it outside the checkout; as root
# make lint, make format, make fuzz, make bench, make soak, make install, make uninstall, make clean

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
# The distribution's Python, because that is where its pytest is installed.
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 20
JOBS := $(shell nproc)
# More workers than cores, because tests spend part of their time waiting.
WORKERS ?= $(shell echo $$(($(JOBS) * 3 / 2 + 1)))
PYTEST = $(PYTHON) -m pytest -n $(WORKERS) $(ARGS)
QUIETLY = --no-print-directory -s -j$(JOBS)

# http-parser is unmaintained, but older distributions have no llhttp. It has no pkg-config file.
LLHTTP := $(shell pkg-config --exists 'libllhttp >= 9.1.3' 2>/dev/null && echo libllhttp)
PACKAGES = libevent_core libevent_pthreads libcurl libgit2 openssl jansson zlib \
	libarchive sqlite3 $(LLHTTP)
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wno-format-nonliteral \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-unused-parameter
COMPILE = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread -Iinclude $(WARNINGS) \
	$(shell pkg-config --silence-errors --cflags $(PACKAGES)) $(if $(LLHTTP),-DWITH_LLHTTP) $(CPPFLAGS)
LIBRARIES = -pthread $(shell pkg-config --silence-errors --libs $(PACKAGES)) \
	$(if $(LLHTTP),,-lhttp_parser) $(LDLIBS)
# The default budget takes four times as long.
ANALYSER_BUDGET = -Xclang -analyzer-config -Xclang max-nodes=30000
SANITIZE = -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_THREADS = -O1 -g -fno-omit-frame-pointer -fsanitize=thread

SOURCES := $(sort $(shell find src -name '*.c'))
HEADERS := $(sort $(shell find src include -name '*.h'))
OBJECTS = $(SOURCES:src/%.c=$(BUILD)/objects/%.o)
UNITS = $(patsubst tests/unit/%.c,%,$(wildcard tests/unit/*_test.c))
FUZZERS = $(filter-out replay,$(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c)))
TEST_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c tests/fuzz/*.c))
LAUNCHER = packaging/portable/launcher.c
C_FILES = $(SOURCES) $(HEADERS) $(LAUNCHER) $(wildcard bench/load/*.c tests/*/*.[ch])
SHELL_FILES = .ci/run $(wildcard scripts/*.sh scripts/*/*.sh src/*/*.sh packaging/*/*.sh packaging/*/*.bash \
	packaging/debian/*.post*)

.PHONY: all run check test test-unit test-programs sanitized test-sanitized test-threads \
	test-fleet test-clients test-old-clients test-new-clients lint format fuzz fuzzers bench soak clean
all: $(BUILD)/depmirror

$(BUILD)/depmirror: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/objects/%.o: src/%.c | $(BUILD)/.libraries-found
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/objects/server/client_setup.o: src/server/client_setup.sh \
	src/server/client_setup_tools.sh
$(BUILD)/objects/server/status_page.o: src/server/status_page.css

# The struct of the parser's state depends on the library.
PARSER_CHOICE = $(BUILD)/.parser-$(or $(LLHTTP),http-parser)
$(filter $(BUILD)/objects/http/parser%,$(OBJECTS)): $(PARSER_CHOICE)
$(PARSER_CHOICE):
	@mkdir -p $(@D) && rm -f $(BUILD)/.parser-* && touch $@

$(BUILD)/.libraries-found:
	@pkg-config --print-errors --exists $(PACKAGES) || \
		{ echo "error: libraries are missing; run scripts/install-packages.sh build" >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

# The unit tests and the fuzz targets take what they need from this archive.
$(BUILD)/libdepmirror.a: $(filter-out %/main.o,$(OBJECTS))
	@rm -f $@
	$(AR) rcs $@ $^

$(TEST_OBJECTS): $(BUILD)/%.o: %.c | $(BUILD)/.libraries-found
	@mkdir -p $(@D)
	$(CC) $(COMPILE) -iquote src $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/tests/unit/%_test: $(BUILD)/tests/unit/%_test.o $(BUILD)/libdepmirror.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

$(BUILD)/tests/fuzz/replay-%: $(BUILD)/tests/fuzz/%.o $(BUILD)/tests/fuzz/replay.o $(BUILD)/libdepmirror.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libdepmirror.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

-include $(OBJECTS:.o=.d) $(TEST_OBJECTS:.o=.d)

run:
	@scripts/install-packages.sh build
	@$(MAKE) $(QUIETLY) all
	$(BUILD)/depmirror serve --config config/depmirror.conf --data mirror-data $(ARGS)

sanitized:
	@$(MAKE) $(QUIETLY) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' all

test-programs: $(UNITS:%=$(BUILD)/tests/unit/%) $(FUZZERS:%=$(BUILD)/tests/fuzz/replay-%)

# Runs the command in $(1), and shows all its output if it fails, or else only the last line.
summarise = if output=$$($(1) 2>&1); then echo "$$name: $$(echo "$$output" | tail -n 1)"; \
	else echo "$$output"; echo "error: $$name failed" >&2; status=1; fi

test-unit:
	@scripts/install-packages.sh build test
	@$(MAKE) $(QUIETLY) all test-programs
	@status=0; \
	for name in $(UNITS); do $(call summarise,$(BUILD)/tests/unit/$$name); done; \
	for name in $(FUZZERS); do \
		$(call summarise,$(BUILD)/tests/fuzz/replay-$$name tests/fuzz/seeds/$$name); done; \
	exit $$status

check: test-unit
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTEST) --quick

test: test-unit
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTEST)

test-sanitized:
	@DEPMIRROR_SANITIZED=1 $(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized \
		CFLAGS='$(SANITIZE)' test

test-threads:
	@scripts/install-packages.sh build test
	@$(MAKE) $(QUIETLY) BUILD=$(BUILD)/threads CFLAGS='$(SANITIZE_THREADS)' all
	DEPMIRROR_BIN=$(BUILD)/threads/depmirror DEPMIRROR_SANITIZED=1 $(PYTEST) -m concurrent

test-fleet:
	@scripts/install-packages.sh build test fleet
	@scripts/install-from-conda.sh $(BUILD)/seaweedfs weed seaweedfs
	@$(MAKE) $(QUIETLY) all
	DEPMIRROR_BIN=$(BUILD)/depmirror DEPMIRROR_WEED=$(abspath $(BUILD))/seaweedfs/bin/weed \
		$(PYTHON) -m pytest -v tests/cluster/load
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTEST) tests/cluster

test-clients:
	@scripts/install-packages.sh build test managers
	@scripts/install-from-conda.sh $(BUILD)/clients/maven mvn maven
	@scripts/install-from-conda.sh $(BUILD)/clients/gradle gradle gradle
	@scripts/install-from-conda.sh $(BUILD)/clients/bazel bazel bazel
	@scripts/install-from-conda.sh $(BUILD)/clients/conda mamba conda mamba
	@scripts/install-from-conda.sh $(BUILD)/clients/conan conan conan huggingface_hub
	@scripts/install-from-conda.sh $(BUILD)/clients/rust cargo rust
	@scripts/install-from-conda.sh $(BUILD)/clients/go go go-nocgo
	@$(MAKE) $(QUIETLY) all
	DEPMIRROR_BIN=$(BUILD)/depmirror DEPMIRROR_TEST_CLIENTS=$(BUILD)/clients \
		$(PYTHON) -m pytest -n $(JOBS) $(ARGS) tests/clients

# Those of PaddlePaddle's Ubuntu 18.04 container.
test-old-clients:
	@scripts/install-packages.sh build test
	@scripts/install-from-conda.sh $(BUILD)/old-clients cmake git=2.17.1 cmake=3.16
	@$(MAKE) $(QUIETLY) all
	DEPMIRROR_BIN=$(BUILD)/depmirror DEPMIRROR_CLIENT_PATH=$(abspath $(BUILD))/old-clients/bin \
		$(PYTEST) tests/lock/test_superbuild.py tests/lock/test_link.py tests/project/test_repair_cmake.py

# The newest that conda-forge has when this first runs. depmirror uses that git too.
NEW_CLIENTS = $(abspath $(BUILD))/new-clients
NEW_PYTEST = DEPMIRROR_BIN=$(BUILD)/depmirror PATH="$(NEW_CLIENTS)/bin:$$PATH" $(PYTEST)
BUILD_TESTS = tests/lock/test_superbuild.py tests/project/test_check_builds.py \
	tests/project/test_repair_cmake.py
test-new-clients:
	@scripts/install-packages.sh build test
	@scripts/install-from-conda.sh $(NEW_CLIENTS) ninja git cmake make ninja
	@$(MAKE) $(QUIETLY) all
	@for tool in git cmake make; do $(NEW_CLIENTS)/bin/$$tool --version | head -n 1; done
	$(NEW_PYTEST) $(BUILD_TESTS) tests/lock/test_run.py tests/project/test_repair_sources.py \
		tests/project/test_repair_submodules.py
	DEPMIRROR_GENERATOR=Ninja $(NEW_PYTEST) $(BUILD_TESTS)

lint:
	@scripts/install-packages.sh build test lint
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)
	scripts/check-layers.sh
	shellcheck $(SHELL_FILES)
	$(PYTHON) -m flake8 tests bench
	$(PYTHON) -m mypy --strict tests/support bench
	@$(MAKE) $(QUIETLY) BUILD=$(BUILD)/lint CFLAGS='$(CFLAGS) -Werror' all test-programs
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P$(JOBS) -I{} \
		clang-tidy --quiet {} -- $(COMPILE) -iquote src -fno-caret-diagnostics $(ANALYSER_BUDGET)

format:
	@clang-format -i $(C_FILES)

fuzz:
	@scripts/install-packages.sh build fuzz
	@$(MAKE) $(QUIETLY) BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers
	scripts/run-fuzzers.sh $(BUILD)/fuzz $(FUZZ_SECONDS)

fuzzers: $(FUZZERS:%=$(BUILD)/fuzz-%)

bench:
	@scripts/install-packages.sh build test bench
	@$(MAKE) $(QUIETLY) all
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTHON) -m bench $(if $(REPOS),--repos $(REPOS)) $(ARGS)

soak:
	@scripts/install-packages.sh build test
	@$(MAKE) $(QUIETLY) all
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTHON) -m bench.soak $(ARGS)

include packaging/packaging.mk
# The sources of a package or an image have no tests.
-include tests/hosts.mk

clean:
	rm -rf $(BUILD)
