# What is handed to others: archives, images and installs. The Makefile includes this.

VERSION ?= $(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || echo dev)
PREFIX ?= $(HOME)/.local
HOST := $(shell go env GOHOSTOS)_$(shell go env GOHOSTARCH)
# For `make dist`: a list of OS_ARCH, or "all".
PLATFORMS ?= $(HOST)
# For `make images`.
ARCHES ?= amd64 arm64
ROOTS ?= /etc/ssl/certs/ca-certificates.crt

ALL_PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
IMAGE_PROGRAMS := $(notdir $(wildcard cmd/oarlock-*))
STAGE := dist/stage

# The embedded cluster needs Linux. Elsewhere there is only the command line.
staged = $(addprefix $(STAGE)/$(1)/bin/,oarlock $(if $(filter linux_%,$(1)),$(IMAGE_PROGRAMS) oarlock-kube))
platform = $(subst _, ,$(notdir $(patsubst %/bin,%,$(@D))))
cross = GOOS=$(word 1,$(platform)) GOARCH=$(word 2,$(platform))

.PHONY: dist images install manifests always
.PRECIOUS: $(STAGE)/% $(STAGE)/%/bin/oarlock-kube
.SECONDEXPANSION:

$(STAGE)/%: always
	$(cross) go build -ldflags="-s -w -X oarlock.dev/oarlock/internal/install.Version=$(VERSION)" -o $@ ./cmd/$(@F)

$(STAGE)/%/bin/oarlock-kube: always
	$(cross) go build -C deploy/kube -ldflags="-s -w" -o $(CURDIR)/$@ .

$(STAGE)/$(HOST)/bin/oarlock-kube: bin/oarlock-kube
	mkdir -p $(@D) && cp $< $@

dist/oarlock_$(VERSION)_%.tar.gz: $$(call staged,$$*)
	tar -czf $@ LICENSE README.md docs examples -C $(STAGE)/$* bin

dist: $(patsubst %,dist/oarlock_$(VERSION)_%.tar.gz,$(PLATFORMS:all=$(ALL_PLATFORMS)))
	cd dist && sha256sum oarlock_$(VERSION)_*.tar.gz >SHA256SUMS

# With REGISTRY, the image is pushed as REGISTRY/oarlock:VERSION. Without, it goes into an archive.
images: $(foreach arch,$(ARCHES),$(addprefix $(STAGE)/linux_$(arch)/bin/,$(IMAGE_PROGRAMS)))
	go run ./deploy/pack -roots $(ROOTS) $(if $(REGISTRY),$(REGISTRY)/,-archive dist/oarlock_$(VERSION)_image.tar )oarlock:$(VERSION) $^

install: SHARE = $(DESTDIR)$(PREFIX)/share
install: $(call staged,$(HOST))
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(SHARE)/bash-completion/completions" "$(SHARE)/zsh/site-functions" "$(SHARE)/fish/vendor_completions.d"
	install -m 755 $^ "$(DESTDIR)$(PREFIX)/bin"
	$< completion bash >"$(SHARE)/bash-completion/completions/oarlock"
	$< completion zsh >"$(SHARE)/zsh/site-functions/_oarlock"
	$< completion fish >"$(SHARE)/fish/vendor_completions.d/oarlock.fish"

# Rewrites what is generated from deploy/chart and internal/install.
manifests:
	go test -count=1 -run TestGeneratedFiles ./deploy -update
