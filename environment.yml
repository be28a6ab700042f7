# Builds lsq against conda-forge's Eigen:
#   micromamba create -f environment.yml && micromamba activate lsq
#   pip install --no-build-isolation --no-deps . -Ccmake.define.Eigen3_ROOT=$CONDA_PREFIX
name: lsq
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - cxx-compiler
  - cmake
  - ninja
  - eigen
  - pybind11
  - scikit-build-core
  - numpy>=2.0
  - scipy>=1.13
  - pandas>=2.2
  - formulaic>=1.2,<1.3
  - lazy-loader>=0.4
  - threadpoolctl>=3.5
  - tqdm
  - typer
  - matplotlib-base
