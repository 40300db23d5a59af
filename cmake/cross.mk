# Building for other systems on Debian, and testing there under Wine and qemu. Part of the Makefile.
.PHONY: cross-compiler windows arm64 macos wine qemu test-windows test-arm64

# CI builds with less: CROSS_FLAGS=-O0
CROSS_FLAGS ?= -O2

build/zig: | .venv/builders
	$(BIN)/pip install --quiet --no-deps --target $@ ziglang==0.15.2

# Where Debian's sources cannot be had, CMake downloads those of the libraries' makers.
build/sources:
	-cmake/debian_sources.sh $@ zlib pcre2 cmocka

cross-compiler:
	$(call need,echo | aarch64-linux-gnu-gcc -E -include stdio.h -,gcc-aarch64-linux-gnu libc6-dev-arm64-cross)

windows macos: build/zig
arm64: cross-compiler
windows arm64 macos: build/sources .venv/builders
	ZIG=$(CURDIR)/build/zig/ziglang/zig $(BIN)/cmake -S . -B build/$@ -G Ninja --toolchain cmake/toolchains/$@.cmake \
	  --log-level WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$(CROSS_FLAGS) -Werror" \
	  -DONNXRAY_TESTS=ON \
	  $$(for source in $(CURDIR)/build/sources/*/; do name=$$(basename $$source | tr a-z A-Z); \
	     test -d $$source && echo -DFETCHCONTENT_SOURCE_DIR_$$name=$$source; done)
	$(BIN)/cmake --build build/$@
