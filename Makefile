# A thin front for Meson and scripts/. `make help` lists the targets.

PREFIX ?= /usr/local
export SIDELIGHT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sidelight

# ARGS may choose tests or ask for a debugger, so they go to one plain run of pytest.
PYTEST := $(if $(ARGS),build/venv/bin/python -m pytest,scripts/pytest.sh)
SANITIZED := build/sanitized

INSTALLED := $(DESTDIR)$(PREFIX)
MAN_PAGE := share/man/man1/sidelight.1
FOR_BASH := share/bash-completion/completions/sidelight
FOR_ZSH := share/zsh/site-functions/_sidelight
FOR_FISH := share/fish/vendor_completions.d/sidelight.fish

.NOTPARALLEL:
.PHONY: all arm64 demo test test-quick test-unit test-sanitized test-kubelet test-tools venv \
	sanitized stress fuzz lint format bench screenshot install uninstall clean help

all: ## Build the static executable, build/sidelight
	@scripts/packages.sh check build
	@test -e build/build.ninja || meson setup build
	@ninja -C build

arm64: ## Install what is missing, and cross-build build/arm64/sidelight
	@scripts/packages.sh install build arm64
	@scripts/arm64.sh

demo: ## Install what is missing, build, and profile an example
	@scripts/packages.sh install build
	@$(MAKE) --no-print-directory all
	@scripts/demo.sh

test: test-tools all test-unit ## Install what is missing and run every test; ARGS go to pytest
	@scripts/arm64.sh || { rm -f build/arm64/sidelight; echo "The tests on arm64 will be skipped." >&2; }
	$(PYTEST) $(ARGS)

test-quick: venv all test-unit ## The daily subset: one interpreter, no browser, no packaging
	$(PYTEST) --quick $(ARGS)

test-unit: sanitized ## The C unit tests, under ASan and UBSan
	meson test -C $(SANITIZED) --no-rebuild --print-errorlogs

test-sanitized: test-tools sanitized ## The end-to-end tests marked `sanitized`, under ASan and UBSan
	SIDELIGHT=$(SANITIZED)/sidelight $(PYTEST) --few -m sanitized $(ARGS)

test-kubelet: venv all ## deploy/ and `kubectl sidelight` on a real kubelet, under QEMU; needs root
	@scripts/packages.sh install rigs
	@scripts/rigs.sh buildah guest-amd64 kubelet kubernetes
	build/venv/bin/python -m pytest --kubelet $(ARGS)

stress: venv all ## Kill, stop and resume the profiler for 1,000 seeded rounds; ARGS go to tests/stress.py
	build/venv/bin/python tests/stress.py $(ARGS)

test-tools:
	@scripts/packages.sh install build test consumers rigs
	@scripts/packages.sh install suite
	@scripts/together.sh \
		'scripts/venv.sh tests/requirements.txt build/venv' \
		'scripts/venv.sh tests/flyte-requirements.txt build/venv-flyte || echo "The tests of Flyte will be skipped." >&2' \
		scripts/consumers.sh \
		'scripts/inferno.sh --debug || echo "inferno could not be built; its tests are skipped." >&2' \
		scripts/rigs.sh \
		$(if $(filter true,$(CI)),'scripts/pythons.sh && scripts/jvms.sh')

venv:
	@scripts/packages.sh install build test
	@scripts/venv.sh tests/requirements.txt build/venv

sanitized:
	@scripts/packages.sh install build test
	@test -e $(SANITIZED)/build.ninja || meson setup $(SANITIZED) -Dstatic=false -Dunit_tests=true \
		-Db_sanitize=address,undefined -Db_lto=false -Ddebug=true -Doptimization=1
	@ninja -C $(SANITIZED)

fuzz: venv ## Fuzz each parser for a minute; ARGS may give the seconds and targets, as in ARGS="600 elf"
	@scripts/packages.sh install fuzz
	@scripts/pythons.sh
	@scripts/jvms.sh 8 11 17 21 25
	@test -e build/fuzz/build.ninja || CC=clang meson setup build/fuzz -Dstatic=false -Dfuzzer=true \
		-Db_sanitize=address,undefined -Db_lundef=false -Db_lto=false -Ddebug=true -Doptimization=1
	@ninja -C build/fuzz
	@PYTHONPATH=tests build/venv/bin/python -m fuzz.run $(ARGS)

lint: ## Run every linter and type checker; ARGS may name some, as in ARGS="ruff mypy"
	@scripts/lint.sh $(ARGS)

format: ## Format the C and Python sources in place
	@scripts/lint.sh format

bench: ## Measure Sidelight beside its peers; ARGS go to bench/run.py
	@scripts/packages.sh install build bench
	@$(MAKE) --no-print-directory all
	@scripts/inferno.sh
	@scripts/venv.sh bench/requirements.txt build/venv-bench
	@scripts/consumers.sh
	@scripts/pythons.sh 3.12 3.15
	@scripts/jvms.sh 8 11 17 21 25 flink async-profiler
	PATH="$(CURDIR)/build/venv-bench/bin:$$PATH" SIDELIGHT_PYTHONS="$(SIDELIGHT_CACHE)/pythons" \
		python bench/run.py $(ARGS)

screenshot: ## Remake the README's picture of the report
	@scripts/packages.sh install build bench screenshot
	@$(MAKE) --no-print-directory all
	@scripts/venv.sh bench/requirements.txt build/venv-bench
	build/venv-bench/bin/python scripts/screenshot.py

install: all ## Install the executable, man page and completions under PREFIX, below DESTDIR
	build/sidelight manual >build/sidelight.1
	for shell in bash zsh fish; do build/sidelight completions $$shell >build/sidelight.$$shell || exit; done
	install -D -m 755 build/sidelight "$(INSTALLED)/bin/sidelight"
	ln -sf sidelight "$(INSTALLED)/bin/kubectl-sidelight"
	install -D -m 644 build/sidelight.1 "$(INSTALLED)/$(MAN_PAGE)"
	install -D -m 644 build/sidelight.bash "$(INSTALLED)/$(FOR_BASH)"
	install -D -m 644 build/sidelight.zsh "$(INSTALLED)/$(FOR_ZSH)"
	install -D -m 644 build/sidelight.fish "$(INSTALLED)/$(FOR_FISH)"

uninstall: ## Remove what `make install` put there
	rm -f $(foreach file,bin/sidelight bin/kubectl-sidelight $(MAN_PAGE) $(FOR_BASH) $(FOR_ZSH) $(FOR_FISH),"$(INSTALLED)/$(file)")

clean: ## Remove what was built; the download cache stays
	rm -rf build dist node_modules .hypothesis .mypy_cache .pytest_cache .ruff_cache

help: ## Show this list
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "  %-16s%s\n", $$1, $$2}'
