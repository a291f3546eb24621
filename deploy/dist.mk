# What is handed to others: archives, images, installs and releases. The Makefile includes this.

VERSION ?= $(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || echo dev)
PREFIX ?= $(HOME)/.local
HOST := $(shell go env GOHOSTOS)_$(shell go env GOHOSTARCH)
# For `make dist`: a list of OS_ARCH, or "all".
PLATFORMS ?= $(HOST)
# For `make images`. A release has both.
ARCHES ?= amd64 arm64
# The certificate authorities that the image trusts.
ROOTS ?= /etc/ssl/certs/ca-certificates.crt

ALL_PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
IMAGE_PROGRAMS := $(notdir $(wildcard cmd/oarlock-*))
STAGE := dist/stage
RELEASE_STAGE := dist/release-stage
# What an archive holds beside bin/.
MANUAL := LICENSE README.md docs examples $(wildcard schemas/*.json)

# The embedded cluster needs Linux. Elsewhere there is only the command line.
staged = $(addprefix $(1)/$(2)/bin/,oarlock $(if $(filter linux_%,$(2)),$(IMAGE_PROGRAMS) oarlock-kube))
platform = $(subst _, ,$(notdir $(patsubst %/bin,%,$(@D))))
cross = GOOS=$(word 1,$(platform)) GOARCH=$(word 2,$(platform))
LINKED := oarlock.dev/oarlock/internal/install

.PHONY: dist images install release releasable check-release manifests always
.PRECIOUS: $(STAGE)/% $(STAGE)/%/bin/oarlock-kube
.SECONDEXPANSION:

$(STAGE)/%: always
	$(cross) go build -ldflags="-s -w -X $(LINKED).Version=$(VERSION)" -o $@ ./cmd/$(@F)

$(STAGE)/%/bin/oarlock-kube: always
	$(cross) go build -C deploy/kube -ldflags="-s -w" -o $(CURDIR)/$@ .

$(STAGE)/$(HOST)/bin/oarlock-kube: bin/oarlock-kube
	mkdir -p $(@D) && cp $< $@

dist/oarlock_$(VERSION)_%.tar.gz: $$(call staged,$(STAGE),$$*)
	tar -czf $@ $(MANUAL) -C $(STAGE)/$* bin

dist: $(patsubst %,dist/oarlock_$(VERSION)_%.tar.gz,$(PLATFORMS:all=$(ALL_PLATFORMS)))
	cd dist && sha256sum oarlock_$(VERSION)_*.tar.gz >SHA256SUMS

# With REGISTRY, the image is pushed as REGISTRY/oarlock:VERSION. Without, it goes into an archive.
images: $(foreach arch,$(ARCHES),$(addprefix $(STAGE)/linux_$(arch)/bin/,$(IMAGE_PROGRAMS)))
	go run ./deploy/pack -roots $(ROOTS) $(if $(REGISTRY),$(REGISTRY)/,-archive dist/oarlock_$(VERSION)_image.tar )oarlock:$(VERSION) $^

install: SHARE = $(DESTDIR)$(PREFIX)/share
install: $(call staged,$(STAGE),$(HOST))
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(SHARE)/bash-completion/completions" "$(SHARE)/zsh/site-functions" "$(SHARE)/fish/vendor_completions.d"
	install -m 755 $^ "$(DESTDIR)$(PREFIX)/bin"
	$< completion bash >"$(SHARE)/bash-completion/completions/oarlock"
	$< completion zsh >"$(SHARE)/zsh/site-functions/_oarlock"
	$< completion fish >"$(SHARE)/fish/vendor_completions.d/oarlock.fish"

# A release goes into dist/VERSION. With REGISTRY, its image and its chart are pushed too.
PACK_RELEASE = go run ./deploy/pack release -version '$(VERSION)' -registry '$(REGISTRY:/=)' -roots '$(ROOTS)'
release: $(foreach target,$(ALL_PLATFORMS),$(call staged,$(RELEASE_STAGE),$(target)))
	$(PACK_RELEASE) $(addprefix -include ,$(MANUAL)) $^

# Compiling takes long, so whatever can be refused is refused first.
releasable:
	@$(PACK_RELEASE) -check

# These flags share no build cache with the other targets, which is why only a release has them.
# The linker would drop the debugging data anyway.
RELEASE_FLAGS := -trimpath -gcflags=all=-dwarf=false

$(RELEASE_STAGE)/%: releasable
	$(cross) go build $(RELEASE_FLAGS) -ldflags="-s -w -X $(LINKED).Version=$(VERSION) -X $(LINKED).Registry=$(REGISTRY)" -o $@ ./cmd/$(@F)

$(RELEASE_STAGE)/%/bin/oarlock-kube: releasable
	$(cross) go build -C deploy/kube $(RELEASE_FLAGS) -ldflags="-s -w" -o $(CURDIR)/$@ .

# Tries a finished release as a user would. Needs Linux on amd64, Helm and qemu-aarch64.
check-release:
	go test -count=1 -v -timeout 30m ./deploy/pack/released -version '$(VERSION)' -registry '$(REGISTRY:/=)'

# Rewrites what is generated from deploy/chart, internal/install and the types of users' files.
manifests:
	go test -count=1 -run TestGeneratedFiles ./deploy ./controller/internal/language/schema -update
