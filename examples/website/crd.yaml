apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.examples.stagehost.dev
spec:
  group: examples.stagehost.dev
  names: {kind: Website, plural: websites}
  scope: Namespaced
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [html]
              properties:
                html: {type: string, maxLength: 500000}
                server:
                  type: object
                  default: {}
                  properties:
                    image: {type: string, default: "nginx:1.27-alpine"}
                    replicas: {type: integer, minimum: 0, default: 1}
            status: &status
              type: object
              properties:
                url: {type: string}
                readyReplicas: {type: integer}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [html]
              properties:
                html: {type: string, maxLength: 500000}
                image: {type: string, default: "nginx:1.27-alpine"}
                replicas: {type: integer, minimum: 0, default: 1}
            status: *status
