# Installing and packaging. The top Makefile includes this.

VERSION := $(shell sed -n 's/.*DEPMIRROR_VERSION "\(.*\)"/\1/p' include/depmirror/base/version.h)
SHARE = $(DESTDIR)$(PREFIX)/share
ZSH_FUNCTIONS ?= zsh/site-functions
MANUALS = $(addprefix $(BUILD)/share/,depmirror.1 depmirror.conf.5 depmirror.lock.5)
COMPLETIONS = $(addprefix $(BUILD)/share/,depmirror.bash depmirror.zsh)
TO_MANUAL = packaging/manual/markdown-to-man.awk
PORTABLE = $(BUILD)/depmirror-$(VERSION)-linux-$(shell uname -m).tar.gz

.PHONY: install uninstall deb portable test-packages
.DELETE_ON_ERROR:
all: $(MANUALS) $(COMPLETIONS)

$(BUILD)/share/depmirror.md: packaging/manual/depmirror.md packaging/manual/add-commands.sh \
		$(BUILD)/depmirror
	@mkdir -p $(@D)
	packaging/manual/add-commands.sh $(BUILD)/depmirror $< >$@

$(BUILD)/share/depmirror.1: PAGE = $(BUILD)/share/depmirror.md
$(BUILD)/share/depmirror.1: ABOUT = mirror and proxy for what a build fetches
$(BUILD)/share/depmirror.1: $(BUILD)/share/depmirror.md
$(BUILD)/share/depmirror.conf.5: PAGE = docs/configuration.md
$(BUILD)/share/depmirror.conf.5: ABOUT = settings of depmirror
$(BUILD)/share/depmirror.conf.5: docs/configuration.md
$(BUILD)/share/depmirror.lock.5: PAGE = docs/locks.md
$(BUILD)/share/depmirror.lock.5: ABOUT = pins of git refs and downloads
$(BUILD)/share/depmirror.lock.5: docs/locks.md

$(MANUALS): $(TO_MANUAL)
	@mkdir -p $(@D)
	awk -v file=$(@F) -v about='$(ABOUT)' -v version=$(VERSION) -f $(TO_MANUAL) $(PAGE) >$@

# The completions ask the binary for its commands and options, and take the keys from the docs.
$(COMPLETIONS): $(BUILD)/share/%: packaging/completion/% docs/configuration.md
	@mkdir -p $(@D)
	sed "s/@KEYS@/$$(sed -n 's/^| `\([a-z]*\.[a-z_]*\)` |.*/\1/p' docs/configuration.md | xargs)/" $< >$@

install: all
	install -D -m 755 $(BUILD)/depmirror "$(DESTDIR)$(PREFIX)/bin/depmirror"
	install -D -m 644 -t "$(SHARE)/doc/depmirror" README*.md LICENSE
	install -D -m 644 -t "$(SHARE)/doc/depmirror/docs" $(wildcard docs/*.*)
	install -D -m 644 -t "$(SHARE)/doc/depmirror/examples" $(wildcard config/*) packaging/depmirror.cron
	install -D -m 644 -t "$(SHARE)/man/man1" $(filter %.1,$(MANUALS))
	install -D -m 644 -t "$(SHARE)/man/man5" $(filter %.5,$(MANUALS))
	install -D -m 644 $(BUILD)/share/depmirror.bash "$(SHARE)/bash-completion/completions/depmirror"
	install -D -m 644 $(BUILD)/share/depmirror.zsh "$(SHARE)/$(ZSH_FUNCTIONS)/_depmirror"

uninstall:
	rm -rf "$(DESTDIR)$(PREFIX)/bin/depmirror" "$(SHARE)/doc/depmirror"
	rm -f "$(SHARE)/man/man1/depmirror.1" "$(SHARE)"/man/man5/depmirror.*.5 \
		"$(SHARE)/bash-completion/completions/depmirror" "$(SHARE)/$(ZSH_FUNCTIONS)/_depmirror"

deb:
	@scripts/install-packages.sh build deb
	packaging/debian/build.sh $(BUILD) $(VERSION)

$(BUILD)/launcher: $(LAUNCHER) include/depmirror/base/bundled_tools.h
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CFLAGS) -static -o $@ $<

portable:
	@scripts/install-packages.sh build portable
	@rm -rf $(BUILD)/installed
	@$(MAKE) $(QUIETLY) DESTDIR=$(BUILD)/installed PREFIX= install $(BUILD)/launcher
	@packaging/portable/build.sh $(BUILD)/installed $(BUILD)/launcher $(PORTABLE)

test-packages: deb portable
	@scripts/install-packages.sh test packages
	DEPMIRROR_BIN=$(BUILD)/depmirror $(PYTHON) -m pytest tests/packaging
