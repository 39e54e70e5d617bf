version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - noctx
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: error-naming
        - name: indent-error-flow
        - name: unreachable-code
        - name: var-naming
    depguard:
      rules:
        abi:
          files: ["**/api/abi/*.go"]
          list-mode: strict
          allow: [$gostd]
        guests:
          files: ["**/sdk/**", "**/examples/**", "**/plugins/**", "!**/plugins/aro/fakearm/**", "!**/plugins/aro/cmd/**"]
          deny:
            - {pkg: k8s.io, desc: it would triple the size of every plugin}
            - {pkg: github.com/stagehost/stagehost/host, desc: plugins use only the public SDK}
        leaves:
          files:
            - "**/internal/pipeline/*.go"
            - "**/internal/source/*.go"
            - "**/internal/rollout/*.go"
            - "**/internal/children/*.go"
            - "**/internal/crd/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/stagehost/stagehost/host, desc: this package imports no sibling}
        kube:
          files: ["**/internal/kube/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/stagehost/stagehost/host/internal/children, github.com/stagehost/stagehost/host/internal/crd]
          deny:
            - {pkg: github.com/stagehost/stagehost/host, desc: of its siblings it imports only pure decisions}
        sandbox:
          files: ["**/internal/sandbox/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the sandbox knows no Kubernetes}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stagehost/stagehost]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
