version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocognit
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    forbidigo:
      forbid:
        - pattern: ^(os\.Exit|log\.Fatal.*)$
          msg: only a main package exits; return an error
        - pattern: ^debug\.Set(GCPercent|MemoryLimit)$
          msg: only cmd tunes the Go runtime
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: unused-parameter
    # Imports run one way; docs/architecture.md has the picture.
    depguard:
      rules:
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - &launcher {pkg: github.com/polaunch/polaunch/launcher, desc: the launcher lies above this package}
            - &worker {pkg: github.com/polaunch/polaunch/worker, desc: the trainer lies above this package}
            - &replica {pkg: github.com/polaunch/polaunch/replica, desc: this package knows nothing of the device}
            - {pkg: github.com/polaunch/polaunch/collective, desc: shared packages lie beneath the collectives}
        collective:
          files: ["${base-path}/collective/**", "!$test"]
          deny: [*launcher, *worker, *replica]
        replica:
          files: ["${base-path}/replica/**", "!$test"]
          deny: [*launcher, *worker]
        launcher:
          files: ["${base-path}/launcher/**", "!$test"]
          deny: [*worker, *replica]
        state-machine:
          files: ["${base-path}/launcher/internal/{supervisor,failure,plan}/**", "!$test"]
          list-mode: lax
          allow:
            - net/netip
            - github.com/polaunch/polaunch/launcher/internal/control
            - github.com/polaunch/polaunch/launcher/internal/failure
            - github.com/polaunch/polaunch/launcher/internal/hosts
            - github.com/polaunch/polaunch/launcher/internal/jobs
            - github.com/polaunch/polaunch/launcher/internal/plan
          deny:
            - &pure {pkg: os, desc: "this package decides, and has no socket, process or clock"}
            - {<<: *pure, pkg: net}
            - {<<: *pure, pkg: context}
            - {<<: *pure, pkg: sync}
            - {<<: *pure, pkg: github.com/polaunch/polaunch/launcher}
        agent:
          files: ["${base-path}/launcher/internal/agent/**", "!$test"]
          deny:
            - &decides {pkg: github.com/polaunch/polaunch/launcher/internal/supervisor, desc: "an agent reports, and the launcher decides"}
            - {<<: *decides, pkg: github.com/polaunch/polaunch/launcher/internal/bootstrap}
        # The trainer's layers, from the top. Each refuses those above it.
        trainer-evaluate:
          files: ["${base-path}/worker/internal/evaluate/**", "!$test"]
          deny:
            - &train {pkg: github.com/polaunch/polaunch/worker/internal/train, desc: the training loop lies above this package}
        trainer-session:
          files: ["${base-path}/worker/internal/session/**", "!$test"]
          deny:
            - *train
            - &evaluate {pkg: github.com/polaunch/polaunch/worker/internal/evaluate, desc: evaluation lies above this package}
        trainer-state:
          files: ["${base-path}/worker/internal/{checkpoint,compare,device,inspect,report,sparse,trained}/**", "!$test"]
          deny:
            - *train
            - *evaluate
            - &session {pkg: github.com/polaunch/polaunch/worker/internal/session, desc: this package takes no part in a session}
        trainer-input:
          files: ["${base-path}/worker/internal/{config,data,models,yamltree}/**", "!$test"]
          deny:
            - *train
            - *evaluate
            - *session
            - {pkg: github.com/polaunch/polaunch/worker/internal/device, desc: "models, config and data lie beneath the compiler"}
            - *launcher
        linked-by-users:
          files:
            - ${base-path}/cmd/libpolaunch/**
            - ${base-path}/collective/**
            - ${base-path}/launcher/instance/**
            - ${base-path}/launcher/internal/{control,folder,gossip,hosts,plan,wire}/**
            - ${base-path}/replica/**
            - ${base-path}/worker/**
            - "!$test"
          list-mode: lax
          allow:
            - github.com/polaunch/polaunch/launcher/instance
            - github.com/polaunch/polaunch/launcher/internal/control
            - github.com/polaunch/polaunch/launcher/internal/folder
            - github.com/polaunch/polaunch/launcher/internal/gossip
            - github.com/polaunch/polaunch/launcher/internal/hosts
            - github.com/polaunch/polaunch/launcher/internal/plan
            - github.com/polaunch/polaunch/launcher/internal/wire
          deny:
            - {pkg: github.com/polaunch/polaunch/launcher, desc: users' programs link only launcher/instance and what it needs}
            - {pkg: github.com/polaunch/polaunch/internal/broker, desc: users' programs link only the NATS client}
            - {pkg: github.com/nats-io/nats-server, desc: users' programs link only the NATS client}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^|/)main\.go$|_test\.go$|^examples/|^e2e/testdata/
        linters: [forbidigo]
      - {path: (^|/)cmd/, text: tunes the Go runtime, linters: [forbidigo]}
      - path: _test\.go$
        linters: [gocognit]

formatters:
  enable: [gci, gofmt]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/polaunch/polaunch)]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
