# The loaders and the peer, for `tools/dev test torch` and `tools/dev bench checkpoints`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.13=cpu*
  - ml_dtypes
  - pytest
  - pip
  - pip:
      - llmcompressor==0.15.0 # with transformers 5.21 and compressed-tensors 0.20
