version: "2"

run:
  build-tags: [libseccomp]

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    nolintlint:
      allow-unused: true # some are for one system only
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
  exclusions:
    presets: [std-error-handling]
    rules:
      # The helper's packages cannot import fmt, and never wrap an errno.
      - path: ^linux/internal/(broker|filecall|helper|notify|sys|wire)/
        linters: [errorlint]
      # One of the two imports of os/exec is swapped for the drop-in.
      - path: ^tools/dropin/extra/
        text: ST1019

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sandexec/sandexec]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
