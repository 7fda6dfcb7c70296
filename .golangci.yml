version: "2"
run:
  tests: true
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - (*github.com/payonce/payonce/journal.Journal).Run # after its start, it returns only the context's error
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [staticcheck]
        text: ST1005 # an error may start with the name of a field
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
