# Everything that tools/dev needs to build, test and lint fewbits.
channels:
  - conda-forge
dependencies:
  # Building
  - cxx-compiler
  - cmake
  - ninja
  - meson
  - pkg-config
  - make
  - patchelf
  - xsimd=14
  # The rewriter and its command line
  - libonnx=1.22
  - onnxruntime-cpp=1.24.2=*cpu
  - libzip
  - cli11
  - nlohmann_json
  # Tests and benchmarks
  - catch2=3
  - benchmark
  - eigen
  - fmt
  - python=3.11
  - onnx=1.22
  - onnxruntime=1.26=*cpu
  - ml_dtypes
  - pytest
  - huggingface_hub
  - safetensors
  - sympy # for ONNX Runtime's quantiser
  - tokenizers
  # Linters
  - clang-format=22
  - clang-tools=22
  - clangxx=22
  - ruff
  - mypy
  # The Python package. conda-forge's nanobind cannot build for the stable ABI of Python 3.11.
  - pip
  - pip:
      - gguf # the oracle for that format
      - nanobind>=3.1,<4
      - nanobind-backend
      - scikit-build-core>=1.2
