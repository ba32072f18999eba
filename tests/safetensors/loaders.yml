# The loaders that the table of architectures is held to. tools/dev adds vLLM itself.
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
      - diffusers==0.44.0
      - timm
      # What vLLM's models and loader import
      - aiohttp
      - cachetools
      - cbor2
      - cloudpickle
      - einops
      - fastapi
      - llguidance<1.8
      - mistral_common[image]
      - msgspec
      - openai
      - opentelemetry-sdk
      - orjson
      - oss-harmony
      - partial-json-parser
      - prometheus_client
      - py-cpuinfo
      - pybase64
      - pyzmq
      - sentencepiece
      - uvloop
      - xgrammar==0.2.8
