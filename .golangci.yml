version: "2"

run:
  build-tags: [slow]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        pure:
          # The policy does no I/O, so that tests and the simulation can drive it.
          files:
            - "**/pkg/breaker/**"
            - "**/internal/decide/**"
            - "**/internal/ledger/**"
            - "**/internal/engine/**"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: "this package does no I/O: take a snapshot, return an action"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: this package does no I/O}
            - {pkg: net$, desc: this package does no I/O}
            - {pkg: net/, desc: this package does no I/O}
            - {pkg: os$, desc: this package does no I/O}
            - {pkg: os/, desc: this package does no I/O}
        public:
          files: ["**/pkg/**", "!$test"]
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal, desc: public packages stand alone}
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: ^context\.TODO$, msg: pass the caller's context}
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # counts and sizes are converted throughout the Kubernetes API
        - G304 # files are named by flags
        - G404 # jitter needs no secure randomness
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and their harness start programs and write executables on purpose.
      - {path: (_test\.go$|^e2e/), linters: [gosec]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/vpa-breaker/vpa-breaker]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
