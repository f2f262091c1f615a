# Pushes verified fixes to a pull request's branch. One from a fork gets them as a patch.
# Replace OWNER/isomod@COMMIT with the repository and commit of your copy of isomod.
name: isomod autofix

on: pull_request

permissions: {}

concurrency:
  group: isomod-autofix-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # Runs the pull request's code. Give it no secret and no permission to write.
  fix:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # to find where the branch began
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project and what its tests need
        run: pip install --editable . pytest
      - uses: OWNER/isomod@COMMIT
        with:
          command: fix
          settings: python = "python3"

  # Can write. Add no step here that checks out or runs the pull request's code.
  push:
    needs: fix
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: OWNER/isomod@COMMIT
        with:
          command: push
