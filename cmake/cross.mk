# Building for other systems on Debian, and testing there under Wine and qemu. Part of the Makefile.
.PHONY: cross-compiler windows arm64 macos wine qemu test-windows test-arm64

# CI builds with less: CROSS_FLAGS=-O0
CROSS_FLAGS ?= -O2

build/zig: | .venv/builders
	$(BIN)/pip install --quiet --no-deps --target $@ ziglang==0.15.2

# Where Debian's sources cannot be had, CMake downloads those of the libraries' makers.
build/sources:
	-cmake/debian_sources.sh $@ zlib pcre2 cmocka
SOURCE_FOLDERS = $(shell test -d build/sources && for name in zlib pcre2 cmocka; do \
  echo FETCHCONTENT_SOURCE_DIR_$$(echo $$name | tr a-z A-Z)=$(CURDIR)/build/sources/$$name; done)

cross-compiler:
	$(call need,echo | aarch64-linux-gnu-gcc -E -include stdio.h -,gcc-aarch64-linux-gnu libc6-dev-arm64-cross)

windows macos: build/zig
arm64: cross-compiler
windows arm64 macos: build/sources .venv/builders
	ZIG=$(CURDIR)/build/zig/ziglang/zig $(BIN)/cmake -S . -B build/$@ -G Ninja --toolchain cmake/toolchains/$@.cmake \
	  --log-level WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$(CROSS_FLAGS) -Werror" \
	  -DONNXRAY_TESTS=ON $(addprefix -D,$(SOURCE_FOLDERS))
	$(BIN)/cmake --build build/$@

# Without its preloader, Wine fails to start about one process in a thousand.
wine:
	$(call need,command -v wine && test -e /usr/lib/wine/wine64-preloader,--no-install-recommends wine wine64 wine64-preloader)
qemu:
	$(call need,command -v qemu-aarch64 && test -e /usr/aarch64-linux-gnu/lib/libstdc++.so.6,--no-install-recommends qemu-user libstdc++6-arm64-cross)

# The releases that the tests use on this machine. On arm64 there is only the older one, since later
# ones crash under qemu as they read the processor's description.
FOREIGN_PIP = $(BIN)/pip install --quiet --no-deps --only-binary :all: --target $@ --platform
build/ort-windows: | .venv/tools
	$(FOREIGN_PIP) win_amd64 "$$($(BIN)/pip freeze | grep '^onnxruntime==')"
build/older-windows: | .venv/tools
	$(FOREIGN_PIP) win_amd64 onnxruntime==1.26.0
build/older-arm64: | .venv/tools
	$(FOREIGN_PIP) manylinux_2_28_aarch64 onnxruntime==1.26.0

# The tests that drive the native command. qemu is too slow for those that run many models.
PLATFORM_CHOICE ?= -m 'not slow'
QUICK_TESTS = platforms bad_input compare inspect lighten model_files run stats
tests_named = $(addprefix tests/test_,$(addsuffix .py,$(1)))
test-arm64: PLATFORM_TESTS ?= $(call tests_named,$(QUICK_TESTS))
test-windows: PLATFORM_TESTS ?= $(call tests_named,$(QUICK_TESTS) check check_rules check_shapes \
  command_line edit expected fix precision profile released sbs valid_files)

test-windows: FOREIGN_RUNTIME = build/ort-windows
test-windows: windows wine build/ort-windows
test-arm64: FOREIGN_RUNTIME = build/older-arm64
test-arm64: arm64 qemu
test-windows test-arm64: test-%: all build/ort build/older build/older-%
	ONNXRAY_ORT_LIB=$(CURDIR)/$(FOREIGN_RUNTIME)/onnxruntime tests/support/emulate.sh $* \
	  $(BIN)/ctest --test-dir build/$* --output-on-failure --parallel $(JOBS)
	ONNXRAY_TEST_PLATFORM=$* OMP_NUM_THREADS=1 tests/support/emulate.sh $* \
	  $(BIN)/pytest --quiet --numprocesses $(JOBS) --maxprocesses 4 $(PLATFORM_CHOICE) $(PLATFORM_TESTS)
