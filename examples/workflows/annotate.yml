# Annotates the lines that a pull request changes. Runs none of its code.
# Replace OWNER/isomod@COMMIT with the repository and commit of your copy of isomod.
name: isomod annotate

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # to find where the branch began
          persist-credentials: false
      - uses: OWNER/isomod@COMMIT
        with:
          command: check
