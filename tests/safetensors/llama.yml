# The loader that GGUF files are tested in.
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu*
