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
          allow: [$gostd, github.com/stagehost/stagehost/api/abi]
        guests:
          files: ["**/sdk/**", "**/examples/**", "**/plugins/**", "!**/plugins/aro/fakearm/**", "!**/plugins/aro/cmd/**"]
          deny:
            - {pkg: k8s.io, desc: it would triple the size of every plugin}
            - {pkg: github.com/stagehost/stagehost/host, desc: plugins use only the public SDK}
        # The rows of the diagram in docs/architecture.md. Each may be imported only from those above it.
        row-1:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/preview$, desc: imports point down}
        row-2:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/preview/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/app$, desc: imports point down}
        row-3:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/controller/plugin$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/controller/providertype$, desc: imports point down}
        row-4:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/controller/object$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/webhook$, desc: imports point down}
        row-5:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/reconcile$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/review$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/webhook/registrar$, desc: imports point down}
        row-6:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/operator$, desc: imports point down}
        row-7:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/invoke$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/plan$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/catalog$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/shard$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/rbac$, desc: imports point down}
        row-8:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/plugin$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/record$, desc: imports point down}
        row-9:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac,plugin,record}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/hostcall$, desc: imports point down}
        row-10:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac,plugin,record,hostcall,operator/informer}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/children/childset$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/operator/informer$, desc: imports point down}
        row-11:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac,plugin,record,hostcall,operator/informer,children/childset}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/crd/installer$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/clusters$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/loop$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/kube/typed$, desc: imports point down}
        row-12:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac,plugin,record,hostcall,operator/informer,children/childset,crd/installer,clusters,loop,kube/typed}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/kube/session$, desc: imports point down}
        row-13:
          files: ["**/host/internal/**", "!$test", "!**/testenv/**", "!**/internal/importer/*.go", "!**/internal/{preview,app,controller/plugin,controller/providertype,controller/object,webhook,reconcile,review,webhook/registrar,operator,invoke,plan,catalog,shard,rbac,plugin,record,hostcall,operator/informer,children/childset,crd/installer,clusters,loop,kube/typed,kube/session}/*.go"]
          deny:
            - {pkg: github.com/stagehost/stagehost/host/internal/kube/cache$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/sandbox$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/source$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/fetch$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/tcp$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/webhook/certs$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/events$, desc: imports point down}
            - {pkg: github.com/stagehost/stagehost/host/internal/health$, desc: imports point down}
        bottom-row:
          files: ["**/internal/{kube,pipeline,rollout,children,children/drift,crd,grant,egress,expression,metrics,lists,sandbox/instrument,offline,install,project,lease,budget}/*.go", "!$test"]
          allow: [github.com/stagehost/stagehost/host/internal/budget$, github.com/stagehost/stagehost/host/internal/project/quickjs$, github.com/stagehost/stagehost/host/internal/operator/wire$]
          list-mode: lax
          deny:
            - {pkg: github.com/stagehost/stagehost/host, desc: imports point down}
        # stagehost import copies these into other people's modules.
        imported-guest:
          files: ["**/internal/importer/guest/*.go", "**/internal/operator/wire/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, k8s.io, sigs.k8s.io/controller-runtime, github.com/go-logr/logr, github.com/prometheus, github.com/stagehost/stagehost/api/abi$, github.com/stagehost/stagehost/host/internal/operator/wire$]
        pure:
          files: ["**/internal/{plan,shard,pipeline,rollout,children,children/drift,crd,grant}/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: it only decides}
            - {pkg: github.com/stagehost/stagehost/host/internal/kube/, desc: it only decides}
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
