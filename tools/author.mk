# Targets for a git checkout. CONTRIBUTING.md describes them.

JOBS        := $(shell nproc)
CORE_HEADER = xs/include/linux_event_core.h
CBINDGEN    = cbindgen --quiet --config crates/ffi/cbindgen.toml --crate linux-event-ffi
PERL_FILES  = $(PERLRUN) tools/list-files perl
EACH_FILE   = xargs --delimiter='\n' --no-run-if-empty --max-procs=$(JOBS) --max-args=12
LINT_STEPS  = lint-layers lint-rustfmt lint-clippy lint-xs lint-critic lint-tidy lint-pod lint-header lint-manifest

# These stand outside the workspace, so that an install needs no libclang, libFuzzer or proptest.
PERL_XS    = $(wildcard crates/perl-xs/Cargo.toml)
PROPERTIES = crates/properties/Cargo.toml
WORKSPACES = Cargo.toml $(PERL_XS) $(PROPERTIES) $(wildcard fuzz/Cargo.toml)

# Runs a cargo command, with its trailing arguments, in every workspace.
each_workspace = status=0; for manifest in $(WORKSPACES); do \
	$(CARGO) $(1) --manifest-path $$manifest $(2) || status=1; done; exit $$status

.PHONY : rusttest authortest header manifest tidy lint $(LINT_STEPS)

test :: rusttest

rusttest : pure_all
	+$(CARGO) test $(CARGO_FLAGS) --workspace --quiet
	+$(CARGO) test $(CARGO_FLAGS) --manifest-path $(PROPERTIES) --quiet

authortest : pure_all
	$(MAKE) --no-print-directory test_dynamic TEST_FILES="$(sort $(shell find xt -name '*.t'))"

header :
	$(CBINDGEN) --output $(CORE_HEADER)

manifest :
	$(PERLRUN) tools/list-files shipped > MANIFEST

tidy :
	$(call each_workspace,fmt --all)
	$(PERL_FILES) | $(EACH_FILE) perltidy --backup-and-modify-in-place --backup-file-extension=/ --standard-error-output

# Every step runs, so that one pass shows every fault.
lint :
	$(MAKE) --keep-going --no-print-directory $(LINT_STEPS)

lint-layers :
	$(PERLRUN) tools/check-layers

lint-rustfmt :
	$(call each_workspace,fmt --all --check)

lint-clippy :
	+$(call each_workspace,clippy $(CARGO_FLAGS) --workspace --all-targets --all-features,-- -D warnings)

# A real compile, since some warnings come from the optimiser. Perl's own headers are not ours to judge.
lint-xs : $(XS_C)
	$(CCCMD) $(CCCDLFLAGS) -isystem "$(PERL_INC)" -Wall -Wextra -Werror -o /dev/null $(XS_C)

lint-critic :
	$(PERL_FILES) | $(EACH_FILE) perlcritic --quiet

# Starting perltidy costs more than checking a file. For several files at once it needs a place for its output.
lint-tidy :
	$(PERL_FILES) | $(EACH_FILE) sh -c 'output=$$(mktemp -d); \
		perltidy --assert-tidy --standard-error-output --output-path="$$output/" "$$@"; \
		status=$$?; rm -r "$$output"; exit $$status' perltidy

lint-pod : pure_all
	$(MAKE) --no-print-directory test_dynamic TEST_FILES="xt/author/pod-syntax.t xt/author/pod-coverage.t xt/author/pod-links.t"

lint-header :
	$(CBINDGEN) | diff -u $(CORE_HEADER) - || { echo '$(CORE_HEADER) is stale: run `make header`'; false; }

lint-manifest :
	$(PERLRUN) tools/list-files shipped | diff -u MANIFEST - || { echo 'MANIFEST is stale: run `make manifest`'; false; }
