# `make` sets up .venv with the product and what its tests need.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

C_FILES := $(shell find bench cli examples fuzz include python src tests workers -name '*.[ch]')
PRODUCT := $(filter cli/% include/% python/% src/% workers/%,$(C_FILES)) CMakeLists.txt pyproject.toml \
           $(wildcard cmake/*.cmake cmake/*.in src/report/page/*)
JOBS := $(shell nproc)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# $(call need,TEST,PACKAGES) installs Debian's packages if the shell command TEST fails.
need = @($(1)) >/dev/null 2>&1 || { command -v apt-get >/dev/null && $(SUDO) apt-get update -qq && \
       $(SUDO) apt-get install -y -qq $(2); } || { echo "please install $(2)" >&2; exit 1; }
header = echo | $(CC) -E -include $(1) -

.PHONY: all demo sanitized browser recordings test test-all test-threads test-older test-providers dist lint lint-c lint-python lint-workflows format fuzz bench clean

all: .venv/installed

# Apart, so that C can be built and linted while the rest is installed.
.venv/builders:
	$(call need,$(call header,zlib.h),gcc libc6-dev libpcre2-8-0 zlib1g-dev)
	$(call need,$(PYTHON) -c 'import ensurepip',python3-venv python3-dev)
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'cmake>=3.26' ninja scikit-build-core
	touch $@

.venv/tools: requirements-dev.txt | .venv/builders
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

.venv/installed: .venv/tools $(PRODUCT)
	$(BIN)/pip install --quiet --no-deps --no-build-isolation \
	  --config-settings build-dir=build/wheel --editable .
	$(BIN)/python -m compileall -q python/onnxray
	touch $@

include cmake/cross.mk

demo: all
	$(BIN)/python examples/demo.py build/demo

# Only tests need ONNX Runtime's header. Without it, those that do are skipped.
build/ort:
	-command -v micromamba && micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge --no-deps onnxruntime-cpp

# The oldest runtime that is supported, one with known faults, and a transformers of half a year ago.
build/oldest: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime==1.20.0
build/older: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime==1.26.0
build/older-transformers: | .venv/tools
	$(BIN)/pip install --quiet --target $@ 'transformers[kernels]==5.12.1'
	rm -rf $@/numpy*

# Real providers that need no GPU, and one that does, for what it says of missing libraries.
build/webgpu: | .venv/tools
	micromamba create -y -q -p $(CURDIR)/build/lavapipe -c conda-forge mesa-lavapipe libvulkan-loader
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime-ep-webgpu==0.4.0
build/ort-openvino: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime-openvino==1.24.1
build/ort-gpu: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime-gpu==1.32.0

# A real voice model, and real speech, for the manual's examples.
build/silero: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ silero-vad==6.3
recordings:
	$(call need,test -d /usr/share/sounds/alsa,--no-install-recommends alsa-utils)

# The other engines, at the versions whose faults the tests know. This leaves out OpenVINO's telemetry.
build/engines: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ openvino==2026.5.1 \
	  opencv-python-headless==5.1.0.95 tract==0.23.9
build/iree: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ iree-base-compiler==3.14.0 iree-base-runtime==3.14.0

# The peer of the benchmarks, with the last transformers under which it validates.
build/peer: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnx-diagnostic==0.9.3 optree scipy
	$(BIN)/pip install --quiet --target $@ matplotlib pandas
	rm -rf $@/numpy*
build/peer-polygraphy: | .venv/tools
	$(BIN)/pip install --quiet --target $@ colored onnx onnx_graphsurgeon onnxruntime polygraphy sympy
build/peer-transformers: | .venv/tools
	$(BIN)/pip install --quiet --target $@ 'transformers[kernels]==5.8.*'
	rm -rf $@/numpy*

# optimum needs a transformers older than ours, so it runs in a process of its own.
build/optimum: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ optimum-onnx==0.1.0 'optimum==2.1.*'
	$(BIN)/pip install --quiet --target $@ 'transformers==4.57.*'
	rm -rf $@/numpy*

# A simplifier that only the benchmarks use.
build/onnxsim: | .venv/tools
	$(BIN)/pip install --quiet --no-deps --target $@ onnxsim==0.8.1

# -Og builds in half the time of -O1, but leaves gcc unable to tell what is initialized.
QUICK_FLAGS = -Og -g1 -Werror -Wno-maybe-uninitialized -Wno-unknown-warning-option
build/sanitize/build.ninja: .venv/builders
	$(call need,$(call header,cmocka.h) && pkg-config libpcre2-8,libcmocka-dev libpcre2-dev pkg-config)
	$(BIN)/cmake -S . -B $(@D) -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$(QUICK_FLAGS)" \
	  -DONNXRAY_TESTS=ON -DONNXRAY_SANITIZE=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON

# The C tests, and the command under the Python tests, run with ASan and UBSan.
sanitized: build/sanitize/build.ninja
	$(BIN)/cmake --build build/sanitize

browser:
	$(call need,command -v chromium,--no-install-recommends chromium)

test: CHOICE = -m 'not slow'
test-all: build/iree
test test-all: all sanitized browser recordings build/ort build/older build/oldest build/silero \
               build/optimum build/engines
	ONNXRAY_ORT_LIB=$$(echo $(CURDIR)/.venv/lib/python3*/site-packages/onnxruntime) \
	  $(BIN)/ctest --test-dir build/sanitize --output-on-failure
	ONNXRAY_TEST_COMMAND=$(CURDIR)/build/sanitize/onnxray OMP_NUM_THREADS=1 \
	  $(BIN)/pytest --quiet --numprocesses $(JOBS) --maxprocesses 4 $(CHOICE)

# The tests of the commands that use threads, under ThreadSanitizer.
test-threads: all build/sanitize/build.ninja
	$(BIN)/cmake -S . -B build/threads -G Ninja -DCMAKE_BUILD_TYPE=None -DONNXRAY_TESTS=ON \
	  -DCMAKE_C_FLAGS="$(QUICK_FLAGS) -fsanitize=thread"
	$(BIN)/cmake --build build/threads
	$(BIN)/ctest --test-dir build/threads --output-on-failure -R 'tensor|evaluator'
	ONNXRAY_TEST_COMMAND=$(CURDIR)/build/threads/onnxray $(BIN)/pytest --quiet \
	  tests/test_stats.py tests/test_compare.py tests/test_edit.py tests/test_evaluators.py

# What a release has for this platform. The wheel is built from the source distribution, and gets its
# manylinux tag from auditwheel.
dist: .venv/tools build/sources
	$(BIN)/pip install --quiet auditwheel build patchelf
	rm -rf build/dist dist
	$(BIN)/python -m build --outdir build/dist $(addprefix -Ccmake.define.,ONNXRAY_BUNDLE=ON $(SOURCE_FOLDERS))
	$(BIN)/auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist
	$(BIN)/python cmake/archive.py dist/*.whl
	ONNXRAY_TEST_ARCHIVES=dist $(BIN)/pytest --quiet --noconftest tests/release/test_archive.py

test-older: all build/older build/older-transformers
	PYTHONPATH=build/older-transformers OMP_NUM_THREADS=1 $(BIN)/pytest --quiet \
	  --numprocesses $(JOBS) --maxprocesses 4 tests/export tests/test_pytorch.py tests/validate

test-providers: all build/older build/oldest build/webgpu build/ort-openvino build/ort-gpu
	$(BIN)/pytest --quiet tests/test_providers.py

# The analyzer's default depth would take most of CI's time.
TIDY_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=10000 -fno-caret-diagnostics \
  -std=c17 -DOXR_VERSION='"0"' -Iinclude -Isrc
TIDY_LINUX = -D_GNU_SOURCE -march=skylake-avx512 \
  -isystem $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
  -isystem $(dir $(shell find build/ort -name onnxruntime_c_api.h))
# The files of other systems are read with Zig's headers.
ZIG_HEADERS = -nostdlibinc -isystem build/zig/ziglang/lib/libc/include
TIDY_WINDOWS = --target=x86_64-windows-gnu -D_UCRT -D_WIN32_WINNT=0x0A00 $(ZIG_HEADERS)/any-windows-any
TIDY_MACOS = --target=arm64-macos14 $(ZIG_HEADERS)/any-macos-any
WINDOWS_FILES := $(wildcard src/os/windows/*.c)
MACOS_FILES := $(wildcard src/os/macos/*.c src/*/*_neon.c)
# $(call tidy,FILES,FLAGS)
tidy = @echo $(1) | xargs -n 1 | xargs -P $(JOBS) -I {} clang-tidy --quiet {} -- $(TIDY_FLAGS) $(2)

lint: lint-c lint-python lint-workflows

build/actionlint:
	-command -v micromamba && micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge actionlint shellcheck

lint-workflows: build/actionlint
	PATH=$(CURDIR)/$</bin:$$PATH; if command -v actionlint; then actionlint; else echo "actionlint is missing"; fi

lint-c: build/ort build/zig build/sanitize/build.ninja
	$(call need,command -v clang-format && command -v clang-tidy,clang-format clang-tidy)
	clang-format --dry-run --Werror $(C_FILES)
	$(call tidy,$(WINDOWS_FILES),$(TIDY_WINDOWS))
	$(call tidy,$(MACOS_FILES),$(TIDY_MACOS))
	$(call tidy,$(filter-out $(WINDOWS_FILES) $(MACOS_FILES),$(filter %.c,$(C_FILES))),$(TIDY_LINUX))

lint-python: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin

format: .venv/tools
	clang-format -i $(C_FILES)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# `make fuzz-zip` runs one target. What it finds is left as build/fuzz/TARGET-crash-*.
FUZZ_SECONDS ?= 600
fuzz: $(addprefix fuzz-,protobuf json npy zip safetensors graph evaluator locator ort profile \
        protocol text)

build/fuzz/fuzzer: $(C_FILES) tests/support/fuzz_seeds.py | all
	$(call need,echo 'int main(){}' | clang -x c -fsanitize=address -o /dev/null -,clang libclang-rt-dev)
	$(BIN)/cmake -S . -B $(@D) -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS=-O1 -DONNXRAY_SANITIZE=ON -DONNXRAY_FUZZ=ON
	$(BIN)/cmake --build $(@D) --target fuzzer
	$(BIN)/python tests/support/fuzz_seeds.py $(@D)/corpus

fuzz-%: build/fuzz/fuzzer
	FUZZ_TARGET=$* $< -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=30 -malloc_limit_mb=-1 \
	  -artifact_prefix=build/fuzz/$*- build/fuzz/corpus/$*

# Each runs although an earlier one has missed its target.
BENCHES = kernel max_diff accuracy pytorch scale edits commands evaluator validate_speed \
          polygraphy_race growth aggregation slow_nodes low_precision page check_cost check_sweeps \
          streaming decoding_speed generation optimize_auto corpus engines fix
bench:
	$(MAKE) --keep-going --jobs 1 $(addprefix bench-,$(BENCHES))

bench-kernel: build/sanitize/build.ninja
	$(BIN)/cmake -S . -B build/release -G Ninja -DONNXRAY_TESTS=ON
	$(BIN)/cmake --build build/release --target bench_kernel
	build/release/bench/bench_kernel

bench-check_sweeps: all
	PYTHONPATH=tests/support $(BIN)/python bench/check_sweeps.py graphs --count 1000
	PYTHONPATH=tests/support $(BIN)/python bench/check_sweeps.py operators --count 2000
	PYTHONPATH=tests/support $(BIN)/python bench/check_sweeps.py nodes

bench-generation: all build/optimum
	PYTHONPATH=tests/support $(BIN)/python bench/generation.py

bench-engines bench-fix: bench-%: all build/engines
	PYTHONPATH=tests/support $(BIN)/python bench/$*.py graphs
	PYTHONPATH=tests/support $(BIN)/python bench/$*.py operators

bench-optimize_auto: all build/onnxsim
	PYTHONPATH=tests/support:build/onnxsim $(BIN)/python bench/optimize_auto.py

bench-corpus: all build/onnxsim
	PYTHONPATH=tests/support:build/onnxsim $(BIN)/python bench/corpus.py $(CORPUS_FLAGS)

bench-%: all build/peer build/peer-polygraphy build/peer-transformers
	PYTHONPATH=tests/support:build/peer PEER_PATH=build/peer:build/peer-transformers \
	  $(BIN)/python bench/$*.py

clean:
	rm -rf .venv build
