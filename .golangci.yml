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
        commands:
          files: ["**/cmd/**"]
          list-mode: strict
          allow:
            - $gostd
            - k8s.io/cli-runtime/pkg/genericiooptions$
            - k8s.io/client-go/plugin/pkg/client/auth$
            - github.com/vpa-breaker/vpa-breaker/internal/updater$
            - github.com/vpa-breaker/vpa-breaker/internal/webhook$
            - github.com/vpa-breaker/vpa-breaker/internal/plugin$
        core:
          # The policy does no I/O, so that tests and the simulation can drive it.
          files: ["**/pkg/breaker/**", "**/internal/updater/core/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/vpa-breaker/vpa-breaker/internal/updater/core
            - github.com/vpa-breaker/vpa-breaker/internal/shared/annotations$
            - github.com/vpa-breaker/vpa-breaker/internal/shared/jsonscan$
            - github.com/vpa-breaker/vpa-breaker/internal/shared/record$
            - github.com/vpa-breaker/vpa-breaker/internal/shared/sizing$
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal, desc: "the core imports only itself and the shared packages that do no I/O"}
            - {pkg: k8s.io/client-go, desc: "the core does no I/O: take a snapshot, return an action"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: the core does no I/O}
            - {pkg: k8s.io/klog, desc: the core does no I/O}
            - {pkg: log, desc: the core does no I/O}
            - {pkg: net, desc: the core does no I/O}
            - {pkg: os, desc: the core does no I/O}
        updater:
          files: ["**/internal/updater/**"]
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/webhook, desc: what both servers need goes in internal/shared}
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/plugin, desc: "the plugin uses the updater, not the reverse"}
        webhook:
          files: ["**/internal/webhook/**"]
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/updater, desc: what both servers need goes in internal/shared}
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/plugin, desc: what two programs need goes in internal/shared}
        plugin:
          files: ["**/internal/plugin/**"]
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/webhook, desc: what two programs need goes in internal/shared}
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal/updater/act/disrupt, desc: the plugin changes no pod}
        shared:
          files: ["**/internal/shared/**"]
          list-mode: lax
          allow: [github.com/vpa-breaker/vpa-breaker/internal/shared]
          deny:
            - {pkg: github.com/vpa-breaker/vpa-breaker/internal, desc: shared packages know none of the programs}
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
