# stagehost build writes this file from the Go types. Edit those.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: postgreses.examples.stagehost.dev
spec:
  group: examples.stagehost.dev
  names:
    kind: Postgres
    listKind: PostgresList
    plural: postgreses
    singular: postgres
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastBackup
      name: Last backup
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Postgres is one PostgreSQL server.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: Spec is what is asked for.
            properties:
              backup:
                description: Backup says when to dump all databases into claim NAME-backups.
                properties:
                  schedule:
                    description: Schedule is as in a CronJob, such as "0 3 * * *".
                    type: string
                  timeZone:
                    default: UTC
                    type: string
                required:
                - schedule
                type: object
              databases:
                description: Databases are never dropped either.
                items:
                  description: Database is one to create.
                  properties:
                    name:
                      pattern: ^[a-z][a-z0-9_]{0,62}$
                      type: string
                    owner:
                      description: Owner is one of the roles.
                      type: string
                  required:
                  - name
                  - owner
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Retain
                description: DeletionPolicy says what becomes of the claims and the
                  passwords when the object is deleted.
                enum:
                - Retain
                - Delete
                type: string
              roles:
                description: Roles may log in with the password in Secret NAME.ROLE.
                  One that is taken off the list is not dropped.
                items:
                  pattern: ^[a-z]([a-z0-9_]{0,61}[a-z0-9])?$
                  type: string
                type: array
                x-kubernetes-list-type: set
              storage:
                default: 1Gi
                description: Storage is the size of the claim for the data, and of
                  that for the backups.
                maxLength: 8
                pattern: ^[1-9][0-9]{0,5}[MGT]i$
                type: string
                x-kubernetes-validations:
                - message: a claim cannot shrink
                  rule: '!quantity(self).isLessThan(quantity(oldSelf))'
              storageClassName:
                type: string
                x-kubernetes-validations:
                - message: a claim cannot change its class
                  rule: self == oldSelf
              version:
                default: 17
                description: Version is the major version.
                minimum: 14
                type: integer
                x-kubernetes-validations:
                - message: another major version cannot read the data
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: a claim cannot change its class
              rule: has(self.storageClassName) == has(oldSelf.storageClassName)
          status:
            description: Status is what has been done.
            properties:
              address:
                description: Address is where clients connect.
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastBackup:
                description: LastBackup is when one last succeeded.
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
