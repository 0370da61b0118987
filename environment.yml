# For machines without GCC 16, CMake 4.4, root or apt:
#   conda env create -f environment.yml && conda activate talweg && tools/test
name: talweg
channels:
  - conda-forge
dependencies:
  - gxx>=16
  - cmake>=4.4
  - ninja
  - pkg-config
  - cli11
  - eigen
  - fast_float
  - fmt
  - libarrow
  - libboost-devel
  - libhwy
  - libparquet
  - libutf8proc
  - nlohmann_json
  - zlib
  - gnuplot
  - gmock
  - gtest
  - python=3.13
  - pip
