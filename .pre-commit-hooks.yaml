# pre-commit activates the hook's own environment, which isomod would take for the project's. Git's
# variables would point a test that runs git in a copy of the project at the real repository.
- id: isomod-check
  name: isomod check
  description: Report findings in JAX and CUDA code. Runs none of it.
  entry: env -u VIRTUAL_ENV isomod check --force-exclude
  language: python
  files: &sources \.(py|ipynb|cu|cuh|hip|cpp|cc|cxx|hpp|hh|hxx|h|inl)$
  require_serial: true
- id: isomod-fix
  name: isomod fix
  description: Write the fixes that pass verification. Runs the project's code.
  entry: env -u VIRTUAL_ENV -u GIT_DIR -u GIT_INDEX_FILE -u GIT_WORK_TREE isomod fix --force-exclude
  language: python
  files: *sources
  require_serial: true
