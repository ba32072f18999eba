# The loader that the table of architectures is held to. other_loaders.txt has the rest.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.13=cpu*
  - torchvision=*=cpu*
  - ml_dtypes
  - pytest
  - pip
  - pip:
      - transformers==5.27.1
      - compressed-tensors==0.21.0
      - accelerate
