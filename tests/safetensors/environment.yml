# The exporter and the peers, for the tests and benchmarks on pretrained models.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.13=cpu*
  - ml_dtypes
  - onnx=1.22
  - onnxruntime=1.26=*cpu
  - pytest
  - pip
  - pip:
      - llmcompressor==0.15.0 # with transformers 5.21 and compressed-tensors 0.20
      - gguf
      - sentencepiece
      - onnx-ir # for ONNX Runtime's quantiser
      - nanobind-backend # for the Python package
