# The libraries that `tools/dev bench` measures fewbits against.
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake
  - ninja
  - benchmark
  - xsimd=14
  - eigen
  - libhwy
  - openblas
  - python=3.11
  - pytorch=*=cpu*
  - torchvision=*=cpu*
  - ml_dtypes
  - onnx
  - onnxruntime=*=*cpu
  - huggingface_hub
  - tokenizers
  - matplotlib-base
  - pip
  - pip:
      - numkong
      - onnxconverter-common
      - onnxslim
