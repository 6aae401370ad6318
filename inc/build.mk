# What MakeMaker cannot express: the Rust library, and one XS object made from many files.

CARGO            ?= cargo
CARGO_TARGET_DIR ?= target
CARGO_FLAGS      = --locked --target-dir "$(CARGO_TARGET_DIR)"

# A release tarball carries its crates, and builds without a network.
ifneq ($(wildcard vendor/*),)
CARGO_FLAGS += --offline \
	--config 'source.crates-io.replace-with="vendored"' --config 'source.vendored.directory="vendor"'
endif

CORE_NAME    = linux_event_core_abi
CORE_LIBRARY = $(INST_ARCHAUTODIR)/lib$(CORE_NAME).so
CORE_SOURCES := Cargo.toml Cargo.lock $(shell find crates/core crates/ffi crates/web -name '*.rs' -o -name Cargo.toml)
CORE_LDFLAGS = -L$(INST_ARCHAUTODIR) -l$(CORE_NAME) -Wl,-rpath,'$$ORIGIN'

XS_C        = Event.generated.c
XS_SOURCES  := $(shell find xs -name '*.xs' -o -name '*.xsh' -o -name typemap)
XS_INCLUDES := $(shell find xs lib -name '*.[ch]')

.DELETE_ON_ERROR :
.PHONY : demo

# Sources are listed, though cargo tracks them too, so that `sudo make install` needs no cargo.
# The `+` lends make's job slots to cargo. Removing first spares a process that has the old file mapped.
$(CORE_LIBRARY) : $(CORE_SOURCES) | $(INST_ARCHAUTODIR)$(DFSEP).exists
	+$(CARGO) build --release $(CARGO_FLAGS) --package linux-event-ffi
	$(RM_F) $@
	cp "$(CARGO_TARGET_DIR)/release/$(@F)" $@

# The library is bound at load time, so a new one needs no new link.
$(INST_DYNAMIC) : | $(CORE_LIBRARY)

$(XS_C) : $(XS_SOURCES) $(XSUBPPDEPS)
	$(XSUBPPRUN) -noprototypes $(XSUBPPARGS) -typemap "$(CURDIR)/xs/typemap" -output $@ xs/Event.xs

$(OBJECT) : $(XS_C) $(XS_INCLUDES)

demo : pure_all
	$(FULLPERLRUN) -Mblib examples/chat-demo.pl

# The Makefile holds the version and the list of modules, so it is made again when either changes.
ifndef MAKE_RESTARTS
CURRENT_VERSION := $(shell sed -n "s/^our .VERSION *= '\(.*\)';/\1/p" $(VERSION_FROM))
CURRENT_MODULES := $(shell find lib -regex '.*/[A-Za-z0-9_]*\.\(pm\|pod\|h\)')
ifneq ($(CURRENT_VERSION) $(sort $(CURRENT_MODULES)),$(VERSION) $(sort $(TO_INST_PM)))
$(FIRST_MAKEFILE) : FORCE
endif
endif
