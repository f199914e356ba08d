---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: bundles.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Bundle
    plural: bundles
    shortNames:
    - flb
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ready
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Manifests, and the clusters that should run them.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: Manifests, and the clusters that should run them.
            properties:
              components:
                description: >-
                  Installed and upgraded in order, each once the one before is ready, and removed
                  in reverse.
                items:
                  properties:
                    allowEmpty:
                      description: Accepts a component with no objects, and so prunes all that it had.
                      type: boolean
                    amend:
                      description: Fields to set on objects that this Bundle does not own.
                      items:
                        description: >-
                          Sets fields on an object that something else made. It waits for the object, and
                          never creates or deletes it.
                        properties:
                          copy:
                            description: >-
                              Values that the agent reads from other objects of the member, and keeps up to
                              date.
                            items:
                              properties:
                                from:
                                  description: The field whose value is copied.
                                  properties:
                                    apiVersion:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      description: Defaults to the component's.
                                      nullable: true
                                      type: string
                                    path:
                                      description: A JSON pointer into that object.
                                      pattern: ^/.
                                      type: string
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  - path
                                  type: object
                                to:
                                  description: A JSON pointer into `set`.
                                  pattern: ^/.
                                  type: string
                              required:
                              - from
                              - to
                              type: object
                            type: array
                          set:
                            description: Part of an object, merged into the target as server-side apply merges it.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          target:
                            description: The object to set fields on.
                            properties:
                              apiVersion:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                description: Defaults to the component's.
                                nullable: true
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - name
                            type: object
                        required:
                        - target
                        type: object
                      type: array
                    exclude:
                      description: >-
                        Files and folders that are not manifests, by their paths from the directory's
                        top.
                      items:
                        type: string
                      type: array
                    existingNamespace:
                      description: Waits for the component's namespace if it is missing, and does not create it.
                      type: boolean
                    forceNamespace:
                      description: >-
                        Puts every object into the component's namespace, and refuses one that can have
                        none.
                      type: boolean
                    helm:
                      description: A Helm chart.
                      nullable: true
                      properties:
                        chart:
                          description: >-
                            A name in `repo`, an `oci://` reference, the URL of a `.tgz`, or a path in the
                            source. Defaults to the source's root.
                          type: string
                        goTemplates:
                          description: >-
                            Evaluates Go templates between `${` and `}` in values other than `valuesFrom`,
                            as Rancher Fleet does.
                          type: boolean
                        layers:
                          description: Further values, in order, as Rancher Fleet merges them.
                          items:
                            properties:
                              files:
                                description: Paths in the source. They win over `values`.
                                items:
                                  type: string
                                type: array
                              values:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type: array
                        releaseName:
                          description: Defaults to the component's name.
                          maxLength: 53
                          nullable: true
                          type: string
                        repo:
                          description: The URL of an HTTP repository, or of an OCI registry's folder.
                          type: string
                        secretRef:
                          description: >-
                            A Secret in the workspace with any of `username`, `password`, `ca.crt` and
                            `.dockerconfigjson`.
                          nullable: true
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        skipDependencies:
                          description: Does not fetch the dependencies that a chart in the source lacks.
                          type: boolean
                        skipSchemaValidation:
                          description: Does not check the values against the chart's `values.schema.json`.
                          type: boolean
                        templateValues:
                          additionalProperties:
                            type: string
                          description: Top-level values, each given as the text of a YAML document.
                          type: object
                        values:
                          description: Merged over `valuesFiles`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFiles:
                          description: Paths in the source.
                          items:
                            type: string
                          type: array
                        valuesFrom:
                          description: Values in Secrets and ConfigMaps. The chart is rendered again when they change.
                          items:
                            properties:
                              configMapKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    description: Defaults to `values.yaml`.
                                    nullable: true
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    description: Only on a member. Defaults to the component's.
                                    nullable: true
                                    type: string
                                  optional:
                                    description: The same as `optional` on the entry.
                                    type: boolean
                                required:
                                - name
                                type: object
                              from:
                                description: >-
                                  Hub (the default) reads it in the workspace. Member reads it on each cluster,
                                  as the Bundle's account.
                                enum:
                                - Hub
                                - Member
                                type: string
                              optional:
                                description: >-
                                  A missing object, a missing key or an empty key gives no values. Without this,
                                  each fails the render.
                                type: boolean
                              secretKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    description: Defaults to `values.yaml`.
                                    nullable: true
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    description: Only on a member. Defaults to the component's.
                                    nullable: true
                                    type: string
                                  optional:
                                    description: The same as `optional` on the entry.
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        version:
                          description: A version or a range. It is resolved once for each revision.
                          type: string
                      type: object
                    kustomize:
                      description: A kustomization.
                      nullable: true
                      properties:
                        dir:
                          description: >-
                            The kustomization's directory in the source. With `helm` beside it, the chart's
                            objects join its resources.
                          type: string
                      type: object
                    name:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: Replaces the Bundle's `defaultNamespace`.
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$|\$\{\{
                      type: string
                    overlays:
                      description: >-
                        Folders in the source's `overlays/`, whose files replace, add to or patch its
                        own, in order.
                      items:
                        type: string
                      type: array
                    patches:
                      description: Applied to the component's objects last.
                      items:
                        description: As in a kustomization's `patches`.
                        properties:
                          patch:
                            description: The text of a strategic merge patch or a JSON patch.
                            type: string
                          target:
                            additionalProperties:
                              type: string
                            description: >-
                              Any of group, version, kind, name, namespace, labelSelector and
                              annotationSelector.
                            type: object
                        required:
                        - patch
                        type: object
                      type: array
                    path:
                      description: A file or directory of plain manifests in the source.
                      nullable: true
                      type: string
                    policy:
                      description: >-
                        Replaces the Bundle's field by field, except that `ignore` and `alsoDelete` add
                        up.
                      properties:
                        allowCoOwnership:
                          description: Allows taking over an object that has an owner reference.
                          nullable: true
                          type: boolean
                        alsoDelete:
                          description: Under DeleteExceptData, these are deleted all the same.
                          items:
                            enum:
                            - Namespace
                            - CustomResourceDefinition
                            - TakenOver
                            type: string
                          type: array
                        comparison:
                          description: >-
                            Partial (the default) compares the fields that the Bundle sets. Full also
                            counts fields that others added.
                          enum:
                          - Partial
                          - Full
                          - null
                          nullable: true
                          type: string
                        ignore:
                          description: Fields that are set at creation. After that the live value stands.
                          items:
                            description: >-
                              Fields of the objects that match every one of `group`, `kind`, `namespace` and
                              `name` that is given.
                            properties:
                              group:
                                nullable: true
                                type: string
                              kind:
                                nullable: true
                                type: string
                              name:
                                nullable: true
                                type: string
                              namespace:
                                nullable: true
                                type: string
                              paths:
                                description: JSON pointers, such as `/spec/replicas`.
                                items:
                                  pattern: ^/.
                                  type: string
                                type: array
                              wholeObject:
                                description: >-
                                  Nothing that happens to the object is drift, not even its deletion. A new
                                  manifest is still applied.
                                type: boolean
                            type: object
                          type: array
                        mode:
                          description: |-
                            Enforce (the default) repairs drift. ReportDrift applies new revisions only. DryRun changes nothing and
                            reports differences.
                          enum:
                          - Enforce
                          - ReportDrift
                          - DryRun
                          - null
                          nullable: true
                          type: string
                        onRemove:
                          description: "What pruning and removal delete: DeleteExceptData (the default), DeleteAll or Keep."
                          enum:
                          - DeleteAll
                          - DeleteExceptData
                          - Keep
                          - null
                          nullable: true
                          type: string
                        recreate:
                          description: >-
                            Replaces an object whose immutable field changed. A finished Job is always
                            replaced.
                          nullable: true
                          type: boolean
                        takeover:
                          description: "Whether to take over an object that is already there: Always, IfNoDiff (the default) or Never."
                          enum:
                          - Always
                          - IfNoDiff
                          - Never
                          - null
                          nullable: true
                          type: string
                      type: object
                    resources:
                      description: Inline manifests.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    skipNonObjects:
                      description: Passes over the documents under `path` that have no `kind`.
                      type: boolean
                    template:
                      description: Evaluates `${{ }}` in the manifests of `path` and `resources`.
                      type: boolean
                    timeout:
                      description: How long it may take to become ready before it counts as Failed. Defaults to 5m.
                      minLength: 2
                      nullable: true
                      pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              defaultNamespace:
                description: >-
                  The namespace of objects that name none, created if it is missing. Defaults to
                  `default`.
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$|\$\{\{
                type: string
              dependsOn:
                description: >-
                  Must be Ready on a cluster before that gets a new revision of this Bundle. They
                  are removed after it.
                items:
                  description: "Bundles of the same workspace: one by name, or all that a selector matches."
                  properties:
                    acceptedStates:
                      description: The states that are good enough. Defaults to Ready.
                      items:
                        enum:
                        - Removing
                        - Offline
                        - Failed
                        - Pending
                        - Progressing
                        - Drifted
                        - Ready
                        type: string
                      type: array
                    name:
                      description: The name of one Bundle.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    selector:
                      description: Matches the labels of Bundles.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give either name or selector
                    rule: has(self.name) != has(self.selector)
                maxItems: 100
                type: array
              health:
                description: Rules for kinds whose readiness the agent cannot tell, or tells wrongly.
                items:
                  description: Says when the objects of a kind are ready, in CEL over their top-level fields.
                  properties:
                    failed:
                      description: Such as `status.phase == 'Broken'`.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                    group:
                      description: Narrows the rule to one API group.
                      nullable: true
                      type: string
                    kind:
                      type: string
                    ready:
                      description: Such as `status.phase == 'Up'`.
                      maxLength: 1024
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - ready
                  type: object
                type: array
              helmCredentials:
                description: For the charts that have no `secretRef` of their own.
                items:
                  description: Credentials that go only to the charts and repositories below one URL.
                  properties:
                    prefix:
                      description: >-
                        Such as `https://charts.example.com/team` or `oci://registry.example.com`. The
                        longest that fits counts.
                      pattern: ^(https?|oci)://[^@/\s]+(/\S*)?$
                      type: string
                    secretRef:
                      description: As a chart's `secretRef`.
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - prefix
                  - secretRef
                  type: object
                maxItems: 100
                type: array
              ignoreConditions:
                description: "Conditions that health leaves out: those that have every field of an entry, such as `{type: Ready, reason: Paused}`."
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
              overrides:
                description: Every one that matches a cluster applies, in order. None widens the targets.
                items:
                  description: Changes for the clusters that match every one of its `cluster…` fields.
                  properties:
                    clusterGroup:
                      description: The name of one ClusterGroup.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterGroupSelector:
                      description: Matches the labels of ClusterGroups.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                    clusterName:
                      description: The name of one Cluster.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterSelector:
                      description: Matches the labels of Clusters.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                    component:
                      description: The component to change. Defaults to all.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    last:
                      description: No later override applies to a cluster that matches this one.
                      type: boolean
                    layers:
                      description: Added to a chart's `layers`.
                      items:
                        properties:
                          files:
                            description: Paths in the source. They win over `values`.
                            items:
                              type: string
                            type: array
                          values:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      type: array
                    overlays:
                      description: >-
                        Folders in the source's `overlays/`, whose files replace, add to or patch its
                        own.
                      items:
                        type: string
                      type: array
                    patches:
                      description: Added to the component's `patches`.
                      items:
                        description: As in a kustomization's `patches`.
                        properties:
                          patch:
                            description: The text of a strategic merge patch or a JSON patch.
                            type: string
                          target:
                            additionalProperties:
                              type: string
                            description: >-
                              Any of group, version, kind, name, namespace, labelSelector and
                              annotationSelector.
                            type: object
                        required:
                        - patch
                        type: object
                      type: array
                    set:
                      description: "Other fields of the component, merged into it, such as `{helm: {version: \"2.x\"}}`."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    skip:
                      description: Leaves the component out. A cluster that gets no component is not a target.
                      type: boolean
                    values:
                      description: Merged into a chart's values.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                maxItems: 1000
                type: array
              paused:
                description: Holds new revisions and withdrawals. Drift is still repaired.
                type: boolean
              policy:
                description: How the agent treats the objects.
                properties:
                  allowCoOwnership:
                    description: Allows taking over an object that has an owner reference.
                    nullable: true
                    type: boolean
                  alsoDelete:
                    description: Under DeleteExceptData, these are deleted all the same.
                    items:
                      enum:
                      - Namespace
                      - CustomResourceDefinition
                      - TakenOver
                      type: string
                    type: array
                  comparison:
                    description: >-
                      Partial (the default) compares the fields that the Bundle sets. Full also
                      counts fields that others added.
                    enum:
                    - Partial
                    - Full
                    - null
                    nullable: true
                    type: string
                  ignore:
                    description: Fields that are set at creation. After that the live value stands.
                    items:
                      description: >-
                        Fields of the objects that match every one of `group`, `kind`, `namespace` and
                        `name` that is given.
                      properties:
                        group:
                          nullable: true
                          type: string
                        kind:
                          nullable: true
                          type: string
                        name:
                          nullable: true
                          type: string
                        namespace:
                          nullable: true
                          type: string
                        paths:
                          description: JSON pointers, such as `/spec/replicas`.
                          items:
                            pattern: ^/.
                            type: string
                          type: array
                        wholeObject:
                          description: >-
                            Nothing that happens to the object is drift, not even its deletion. A new
                            manifest is still applied.
                          type: boolean
                      type: object
                    type: array
                  mode:
                    description: |-
                      Enforce (the default) repairs drift. ReportDrift applies new revisions only. DryRun changes nothing and
                      reports differences.
                    enum:
                    - Enforce
                    - ReportDrift
                    - DryRun
                    - null
                    nullable: true
                    type: string
                  onRemove:
                    description: "What pruning and removal delete: DeleteExceptData (the default), DeleteAll or Keep."
                    enum:
                    - DeleteAll
                    - DeleteExceptData
                    - Keep
                    - null
                    nullable: true
                    type: string
                  recreate:
                    description: >-
                      Replaces an object whose immutable field changed. A finished Job is always
                      replaced.
                    nullable: true
                    type: boolean
                  takeover:
                    description: "Whether to take over an object that is already there: Always, IfNoDiff (the default) or Never."
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
              resources:
                description: "Inline manifests: short for one component. Whoever can read the Bundle can read them."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              rollout:
                description: Without one, every cluster gets a new revision at once.
                nullable: true
                properties:
                  maxFailures:
                    description: How many clusters may fail before the revision counts as failed. Defaults to 0.
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[0-9]{1,2})%$
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    description: >-
                      How many clusters may have the new revision and not be ready. At least one.
                      Defaults to 100%.
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[0-9]{1,2})%$
                    x-kubernetes-int-or-string: true
                  onFailure:
                    description: >-
                      Halt (the default) gives a failed revision to no further cluster. Rollback also
                      takes it back.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  stages:
                    description: >-
                      In order. A cluster is in the first that matches it, and those in none come
                      last.
                    items:
                      description: >-
                        The clusters for which every one of its `cluster…` fields holds. With none, all
                        that no earlier stage has.
                      properties:
                        clusterGroup:
                          description: The name of one ClusterGroup.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        clusterGroupSelector:
                          description: Matches the labels of ClusterGroups.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                properties:
                                  key:
                                    minLength: 1
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be there, with these values.
                              type: object
                          type: object
                        clusterName:
                          description: The name of one Cluster.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        clusterSelector:
                          description: Matches the labels of Clusters.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                properties:
                                  key:
                                    minLength: 1
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be there, with these values.
                              type: object
                          type: object
                        minReady:
                          description: >-
                            How many of its clusters must be ready before the next stage. Defaults to all
                            that are not offline or paused.
                          maximum: 1000000.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^(100|[0-9]{1,2})%$
                          x-kubernetes-int-or-string: true
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        requireApproval:
                          description: The stage starts only after `hubctl approve stage`.
                          type: boolean
                        soak:
                          description: How long they must stay so.
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 50
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  windows:
                    description: A cluster gets a new revision only during one of these.
                    items:
                      properties:
                        cron:
                          description: "When it opens: minute, hour, day of month, month, day of week."
                          maxLength: 256
                          pattern: ^\s*\S+(\s+\S+){4}\s*$|^@[a-z]+$|\$\{\{
                          type: string
                        duration:
                          description: How long it stays open, such as `3h`.
                          minLength: 2
                          pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                          type: string
                        timeZone:
                          description: Such as `Europe/Berlin`, or `${{ cluster.values.tz }}`. Defaults to UTC.
                          maxLength: 256
                          nullable: true
                          type: string
                      required:
                      - cron
                      - duration
                      type: object
                    maxItems: 50
                    type: array
                type: object
              serviceAccount:
                description: The account of the member cluster to act as.
                nullable: true
                properties:
                  name:
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{\{
                    type: string
                  namespace:
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$|\$\{\{
                    type: string
                required:
                - name
                - namespace
                type: object
              source:
                description: A directory's files in the content store. `hubctl apply` or a GitRepo sets this.
                nullable: true
                properties:
                  digest:
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                required:
                - digest
                type: object
              targets:
                description: The clusters that match any entry. With no entries there are none.
                items:
                  description: The clusters for which every field here holds.
                  minProperties: 1
                  properties:
                    clusterGroup:
                      description: The name of one ClusterGroup.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterGroupSelector:
                      description: Matches the labels of ClusterGroups.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                    clusterName:
                      description: The name of one Cluster.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterSelector:
                      description: Matches the labels of Clusters. `{}` matches every one.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                  type: object
                maxItems: 1000
                type: array
              within:
                description: >-
                  If there are any, a target must match one of these too. A GitRepo sets this, so
                  that files cannot widen its targets.
                items:
                  description: The clusters for which every field here holds.
                  minProperties: 1
                  properties:
                    clusterGroup:
                      description: The name of one ClusterGroup.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterGroupSelector:
                      description: Matches the labels of ClusterGroups.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                    clusterName:
                      description: The name of one Cluster.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterSelector:
                      description: Matches the labels of Clusters. `{}` matches every one.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                  type: object
                maxItems: 1000
                type: array
            type: object
          status:
            nullable: true
            properties:
              awaiting:
                items:
                  description: Something that goes ahead only after `hubctl approve`.
                  properties:
                    id:
                      description: Changes whenever what would be approved does.
                      type: string
                    kind:
                      enum:
                      - stage
                      - removal
                      type: string
                    message:
                      type: string
                    names:
                      description: The clusters or Bundles concerned.
                      properties:
                        first:
                          items:
                            type: string
                          type: array
                        total:
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - first
                      - total
                      type: object
                  required:
                  - id
                  - kind
                  - message
                  - names
                  type: object
                type: array
              clusters:
                default:
                  ready: 0
                  targeted: 0
                description: How many Works are in each state.
                properties:
                  drifted:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  offline:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  progressing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  removing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  targeted:
                    default: 0
                    description: All but those that are being removed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              cutOff:
                description: >-
                  The clusters that went offline after they were given the revision, and before
                  they were Ready with it.
                properties:
                  first:
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              notReady:
                description: The clusters that are not Ready, worst first.
                properties:
                  first:
                    items:
                      description: How a Bundle stands on one cluster.
                      properties:
                        cluster:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        message:
                          type: string
                        reason:
                          type: string
                        state:
                          enum:
                          - Removing
                          - Offline
                          - Failed
                          - Pending
                          - Progressing
                          - Drifted
                          - Ready
                          type: string
                      required:
                      - cluster
                      - message
                      - reason
                      - state
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              observedGeneration:
                default: 0
                format: int64
                type: integer
              provisional:
                description: It is rolled back, or would be if that revision failed.
                type: boolean
              ready:
                default: ""
                description: Ready clusters out of targeted ones, such as `2/3`.
                type: string
              reply:
                description: The hub's answer to the last request on a Bundle.
                nullable: true
                properties:
                  at:
                    description: The request's own time.
                    type: string
                  refusal:
                    description: Why it was not carried out.
                    nullable: true
                    type: string
                required:
                - at
                type: object
              revision:
                description: "The revision that its clusters are to have: the latest that rendered, or the one that it was rolled back to."
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              stage:
                description: The last stage that has started.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              stages:
                description: If it has a `rollout`.
                items:
                  description: How the rollout of the present revision stands in one stage.
                  properties:
                    clusters:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: Absent for the clusters that are in no stage.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    ready:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    updated:
                      description: Those that have been given the revision.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    waiting:
                      description: What its other clusters wait for.
                      nullable: true
                      properties:
                        message:
                          type: string
                        reason:
                          enum:
                          - Paused
                          - ClusterPaused
                          - GroupMissing
                          - OutsideWindow
                          - InvalidWindow
                          - DependencyMissing
                          - DependencyCycle
                          - DependencyNotReady
                          - EarlierStage
                          - Soaking
                          - AwaitingApproval
                          - Budget
                          - Halted
                          - Braked
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                  required:
                  - clusters
                  - ready
                  - updated
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Bundle
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clusters.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Cluster
    plural: clusters
    shortNames:
    - flc
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Online")].status
      name: Online
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Kubernetes
      type: string
    - jsonPath: .status.agentVersion
      name: Agent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A member cluster. Its labels decide which Bundles it gets.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A member cluster. Its labels decide which Bundles it gets.
            properties:
              id:
                description: >-
                  Set on joining. With `publicKey` it is the cluster's identity, which so
                  survives a restore from YAML.
                nullable: true
                type: string
              paused:
                description: Holds new revisions and withdrawals of every Bundle. Drift is still repaired.
                type: boolean
              publicKey:
                description: The agent's public key (SubjectPublicKeyInfo in DER), set on joining.
                format: byte
                nullable: true
                type: string
              purge:
                description: >-
                  It is a target of no Bundle, so all are removed from it. `hubctl cluster leave
                  --purge` sets this.
                type: boolean
              values:
                description: "For templates: `${{ cluster.values.region }}`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              windows:
                description: It gets a new revision of any Bundle only during one of these.
                items:
                  properties:
                    cron:
                      description: "When it opens: minute, hour, day of month, month, day of week."
                      maxLength: 256
                      pattern: ^\s*\S+(\s+\S+){4}\s*$|^@[a-z]+$|\$\{\{
                      type: string
                    duration:
                      description: How long it stays open, such as `3h`.
                      minLength: 2
                      pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                      type: string
                    timeZone:
                      description: Such as `Europe/Berlin`, or `${{ cluster.values.tz }}`. Defaults to UTC.
                      maxLength: 256
                      nullable: true
                      type: string
                  required:
                  - cron
                  - duration
                  type: object
                maxItems: 50
                type: array
            type: object
          status:
            nullable: true
            properties:
              agentVersion:
                type: string
              bundles:
                default:
                  ready: 0
                  targeted: 0
                description: How many Works are in each state.
                properties:
                  drifted:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  offline:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  progressing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  removing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  targeted:
                    default: 0
                    description: All but those that are being removed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              connection:
                description: The agent's stream, while it has one.
                nullable: true
                properties:
                  agent:
                    default: ""
                    description: Tells the agent's process from any other.
                    type: string
                  replica:
                    description: The Lease of the hub replica that holds the stream.
                    type: string
                  since:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  stream:
                    description: Tells this stream from the cluster's earlier ones.
                    type: string
                required:
                - replica
                - since
                - stream
                type: object
              kubernetesVersion:
                type: string
              lastSeen:
                description: When the cluster was last known to be online. Absent while it is.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: 0
                format: int64
                type: integer
              orphans:
                description: >-
                  Bundles that the agent keeps in place although the hub has no Work or no Bundle
                  for them.
                properties:
                  first:
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              platform:
                description: The member's version and APIs, in the content store.
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              ready:
                default: ""
                description: Ready Bundles out of those that target this cluster, such as `2/3`.
                type: string
            type: object
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clustergroups.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: ClusterGroup
    plural: clustergroups
    shortNames:
    - flg
    singular: clustergroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ready
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Clusters that can be named together.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: >-
              Clusters that targets, stages and overrides can name together. Deleting it
              withdraws nothing from them.
            properties:
              selector:
                description: Matches the labels of Clusters. `{}` matches every one.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there, with these values.
                    type: object
                type: object
            required:
            - selector
            type: object
          status:
            nullable: true
            properties:
              clusters:
                default:
                  ready: 0
                  targeted: 0
                description: Each cluster by the state of its worst Bundle.
                properties:
                  drifted:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  offline:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  progressing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  removing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  targeted:
                    default: 0
                    description: All but those that are being removed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              notReady:
                description: The clusters that are not Ready, worst first.
                properties:
                  first:
                    items:
                      description: How a Bundle stands on one cluster.
                      properties:
                        cluster:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        message:
                          type: string
                        reason:
                          type: string
                        state:
                          enum:
                          - Removing
                          - Offline
                          - Failed
                          - Pending
                          - Progressing
                          - Drifted
                          - Ready
                          type: string
                      required:
                      - cluster
                      - message
                      - reason
                      - state
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              observedGeneration:
                default: 0
                format: int64
                type: integer
              ready:
                default: ""
                description: Ready clusters out of all, such as `2/3`.
                type: string
            type: object
        required:
        - spec
        title: ClusterGroup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: gitrepos.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: GitRepo
    plural: gitrepos
    shortNames:
    - flr
    singular: gitrepo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .status.commit
      name: Commit
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A git repository whose directories become Bundles.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: >-
              A git repository. Each of its bundle directories becomes a Bundle. Deleting it
              leaves those in place.
            properties:
              helmCredentials:
                description: Credentials for the charts that the repository's files name.
                items:
                  description: Credentials that go only to the charts and repositories below one URL.
                  properties:
                    prefix:
                      description: >-
                        Such as `https://charts.example.com/team` or `oci://registry.example.com`. The
                        longest that fits counts.
                      pattern: ^(https?|oci)://[^@/\s]+(/\S*)?$
                      type: string
                    secretRef:
                      description: As a chart's `secretRef`.
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - prefix
                  - secretRef
                  type: object
                maxItems: 100
                type: array
              imageCommit:
                description: How the commits of its ImageScans are made.
                properties:
                  authorEmail:
                    description: Defaults to `fairlead@localhost`.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                  authorName:
                    description: Defaults to `Fairlead`.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                  message:
                    description: "`${{ images }}` stands for the new images. Defaults to `Update ${{ images }}`."
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              interval:
                description: How often to look for a new commit. Defaults to 1m.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                type: string
              paths:
                description: >-
                  Directories to look for Bundles in, as globs such as `apps/*`. Defaults to the
                  whole repository.
                items:
                  type: string
                maxItems: 1000
                type: array
              paused:
                description: Stops fetching, pushing and writing Bundles. They stay as they are.
                type: boolean
              policy:
                description: Beats the policies in the repository's files, field by field.
                properties:
                  allowCoOwnership:
                    description: Allows taking over an object that has an owner reference.
                    nullable: true
                    type: boolean
                  alsoDelete:
                    description: Under DeleteExceptData, these are deleted all the same.
                    items:
                      enum:
                      - Namespace
                      - CustomResourceDefinition
                      - TakenOver
                      type: string
                    type: array
                  comparison:
                    description: >-
                      Partial (the default) compares the fields that the Bundle sets. Full also
                      counts fields that others added.
                    enum:
                    - Partial
                    - Full
                    - null
                    nullable: true
                    type: string
                  ignore:
                    description: Fields that are set at creation. After that the live value stands.
                    items:
                      description: >-
                        Fields of the objects that match every one of `group`, `kind`, `namespace` and
                        `name` that is given.
                      properties:
                        group:
                          nullable: true
                          type: string
                        kind:
                          nullable: true
                          type: string
                        name:
                          nullable: true
                          type: string
                        namespace:
                          nullable: true
                          type: string
                        paths:
                          description: JSON pointers, such as `/spec/replicas`.
                          items:
                            pattern: ^/.
                            type: string
                          type: array
                        wholeObject:
                          description: >-
                            Nothing that happens to the object is drift, not even its deletion. A new
                            manifest is still applied.
                          type: boolean
                      type: object
                    type: array
                  mode:
                    description: |-
                      Enforce (the default) repairs drift. ReportDrift applies new revisions only. DryRun changes nothing and
                      reports differences.
                    enum:
                    - Enforce
                    - ReportDrift
                    - DryRun
                    - null
                    nullable: true
                    type: string
                  onRemove:
                    description: "What pruning and removal delete: DeleteExceptData (the default), DeleteAll or Keep."
                    enum:
                    - DeleteAll
                    - DeleteExceptData
                    - Keep
                    - null
                    nullable: true
                    type: string
                  recreate:
                    description: >-
                      Replaces an object whose immutable field changed. A finished Job is always
                      replaced.
                    nullable: true
                    type: boolean
                  takeover:
                    description: "Whether to take over an object that is already there: Always, IfNoDiff (the default) or Never."
                    enum:
                    - Always
                    - IfNoDiff
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
              ref:
                description: Defaults to the repository's default branch.
                maxProperties: 1
                properties:
                  branch:
                    description: Follows this branch.
                    nullable: true
                    pattern: ^[^\s~^:?*\[\\]+$
                    type: string
                  commit:
                    description: In full.
                    nullable: true
                    pattern: ^([0-9a-f]{40}|[0-9a-f]{64})$
                    type: string
                  semver:
                    description: The highest tag in a range such as `^1.2` or `>=1.0.0 <2.0.0`.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                  tag:
                    description: Follows this tag.
                    nullable: true
                    pattern: ^[^\s~^:?*\[\\]+$
                    type: string
                type: object
              repo:
                description: >-
                  An `https://`, `http://` or `ssh://` URL, or `user@host:path`. Credentials
                  belong in `secretRef`.
                maxLength: 2048
                pattern: ^(https?://[^@/\s]+/|ssh://([\w.-]+@)?[^@/\s]+/|[\w.-]+@[\w.-]+:)\S*$
                type: string
              secretRef:
                description: >-
                  A Secret with `username`, `password` and `ca.crt`, or with `ssh-privatekey` and
                  `known_hosts`.
                nullable: true
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              serviceAccount:
                description: Beats the account in the repository's files.
                nullable: true
                properties:
                  name:
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$|\$\{\{
                    type: string
                  namespace:
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$|\$\{\{
                    type: string
                required:
                - name
                - namespace
                type: object
              targets:
                description: The clusters for every Bundle. A file's own `targets` can only narrow them.
                items:
                  description: The clusters for which every field here holds.
                  minProperties: 1
                  properties:
                    clusterGroup:
                      description: The name of one ClusterGroup.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterGroupSelector:
                      description: Matches the labels of ClusterGroups.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                    clusterName:
                      description: The name of one Cluster.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    clusterSelector:
                      description: Matches the labels of Clusters. `{}` matches every one.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there, with these values.
                          type: object
                      type: object
                  type: object
                maxItems: 1000
                type: array
            required:
            - repo
            type: object
          status:
            nullable: true
            properties:
              awaiting:
                description: Something that goes ahead only after `hubctl approve`.
                nullable: true
                properties:
                  id:
                    description: Changes whenever what would be approved does.
                    type: string
                  kind:
                    enum:
                    - stage
                    - removal
                    type: string
                  message:
                    type: string
                  names:
                    description: The clusters or Bundles concerned.
                    properties:
                      first:
                        items:
                          type: string
                        type: array
                      total:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - first
                    - total
                    type: object
                required:
                - id
                - kind
                - message
                - names
                type: object
              bundles:
                default:
                  ready: 0
                  targeted: 0
                description: Each Bundle by the state of its worst cluster.
                properties:
                  drifted:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  offline:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  progressing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  removing:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  targeted:
                    default: 0
                    description: All but those that are being removed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              commit:
                description: The last commit that was read.
                type: string
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              errors:
                description: What is wrong in the commit's files.
                properties:
                  first:
                    items:
                      properties:
                        bundle:
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        cause:
                          type: string
                        file:
                          description: >-
                            From the repository's top, with a line if that is known. A directory if no one
                            file is at fault.
                          type: string
                      required:
                      - cause
                      - file
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              incomplete:
                description: Not all of the commit is stored as Bundles, so none of them prunes anything.
                type: boolean
              lastWhole:
                description: >-
                  How many Bundles it had when none was last waiting to be deleted. The brake
                  measures removals against this.
                format: uint32
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                format: int64
                type: integer
              observedSync:
                description: The value of the `fairlead.dev/sync` annotation that has been acted on.
                type: string
              ready:
                default: ""
                description: Ready Bundles out of those that have targets, such as `2/3`.
                type: string
              ref:
                description: The branch or tag that led to it.
                type: string
            type: object
        required:
        - spec
        title: GitRepo
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: imagescans.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: ImageScan
    plural: imagescans
    shortNames:
    - fli
    singular: imagescan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.latestTag
      name: Tag
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Committed")].reason
      name: Git
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Picks a tag of an image, and commits it to a GitRepo.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: Picks a tag of an image, and commits it to the marked fields of a GitRepo.
            properties:
              filter:
                description: A regular expression. Only the tags that it matches as a whole are considered.
                maxLength: 256
                nullable: true
                type: string
              gitRepo:
                description: The GitRepo to commit to. Without one, the tag is only recorded.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              image:
                description: "As in a pod, without a tag: `nginx`, `ghcr.io/acme/shop`."
                maxLength: 255
                pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$
                type: string
              interval:
                description: How often to list the tags. Defaults to 5m.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,4}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,8}ms)?$
                type: string
              plainHttp:
                description: For a registry without TLS.
                type: boolean
              policy:
                description: Defaults to the highest release by semantic version.
                maxProperties: 1
                properties:
                  alphabetical:
                    description: Picks by the order of the tags' text.
                    nullable: true
                    properties:
                      order:
                        default: asc
                        description: "The last tag in this order is picked: `asc` (the default) picks Z, and `desc` picks A."
                        enum:
                        - asc
                        - desc
                        type: string
                    type: object
                  semver:
                    description: Picks the highest semantic version in a range.
                    nullable: true
                    properties:
                      range:
                        description: Such as `^1.2`, `1.x` or `>=1.0.0 <2.0.0`.
                        maxLength: 256
                        minLength: 1
                        type: string
                    required:
                    - range
                    type: object
                type: object
              secretRef:
                description: >-
                  A Secret with `.dockerconfigjson`, or `username` and `password`, and `ca.crt`
                  for a private CA.
                nullable: true
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              tagName:
                description: "The name in the markers `# {\"$imagescan\": \"NAME\"}`. Defaults to the ImageScan's own."
                nullable: true
                pattern: ^[^:\s]+$
                type: string
            required:
            - image
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastCommit:
                description: The last commit that was pushed for this scan.
                type: string
              latestDigest:
                type: string
              latestTag:
                type: string
              observedGeneration:
                default: 0
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: ImageScan
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: works.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Work
    plural: works
    shortNames:
    - flw
    singular: work
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.bundle
      name: Bundle
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One Bundle on one Cluster. The hub writes it.
        properties:
          spec:
            description: One Bundle on one Cluster. The hub writes it; deleting it deletes nothing else.
            properties:
              bundle:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              cluster:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              content:
                description: The rendered manifests in the content store.
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              dependsOn:
                description: The Bundles that stay on the cluster until this one has gone.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                type: array
              groups:
                description: >-
                  The ClusterGroups that had a say in this order. While one is missing, the order
                  stands.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                type: array
              inputs:
                description: >-
                  Of all that the content was rendered from, if that depends on the cluster. It
                  is rendered again when this changes.
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              offlineSince:
                description: Since when the cluster had been offline at the time of this order, if it was.
                format: date-time
                nullable: true
                type: string
              orderedAt:
                description: >-
                  The hub's time for this order. An agent holds an order that is older than its
                  record.
                format: date-time
                type: string
              previous:
                description: The content before this, which the agent may be sent a difference from.
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              removal:
                description: Orders the Bundle's removal from the cluster, and says why.
                enum:
                - BundleDeleted
                - NoLongerTargeted
                - Orphaned
                nullable: true
                type: string
              rerendered:
                description: The cluster has had other content of this same revision.
                type: boolean
              revision:
                format: uint32
                minimum: 0.0
                type: integer
              terms:
                description: How the agent is to carry an order out.
                properties:
                  abandon:
                    description: The removal ends the agent's record, and leaves every object in place.
                    type: boolean
                  attempt:
                    description: Whenever this rises, what has failed is tried again.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  byMember:
                    description: >-
                      The content has changed only because the member's answers have. Replacing an
                      object for that needs approval.
                    type: boolean
                  halted:
                    description: >-
                      The revision has failed elsewhere, so an agent that has not begun on it must
                      not.
                    type: boolean
                  holdUntil:
                    description: No drift is repaired before this time.
                    nullable: true
                    type: string
                  keepAll:
                    description: Why nothing may be pruned or removed yet.
                    nullable: true
                    type: string
                  policy:
                    description: >-
                      What the Bundle allows to be deleted now, where that may not be what the
                      agent's content says. The more cautious counts.
                    nullable: true
                    properties:
                      bundle:
                        description: The Bundle's own.
                        properties:
                          alsoDelete:
                            items:
                              enum:
                              - Namespace
                              - CustomResourceDefinition
                              - TakenOver
                              type: string
                            type: array
                          dryRun:
                            description: The mode is DryRun, so nothing is changed at all.
                            type: boolean
                          onRemove:
                            enum:
                            - DeleteAll
                            - DeleteExceptData
                            - Keep
                            type: string
                          recreate:
                            type: boolean
                        type: object
                      components:
                        additionalProperties:
                          description: What a policy allows to be deleted.
                          properties:
                            alsoDelete:
                              items:
                                enum:
                                - Namespace
                                - CustomResourceDefinition
                                - TakenOver
                                type: string
                              type: array
                            dryRun:
                              description: The mode is DryRun, so nothing is changed at all.
                              type: boolean
                            onRemove:
                              enum:
                              - DeleteAll
                              - DeleteExceptData
                              - Keep
                              type: string
                            recreate:
                              type: boolean
                          type: object
                        description: >-
                          Those of its components, with the Bundle's and the cluster's overrides merged
                          in.
                        type: object
                    type: object
                  pruneNow:
                    description: Someone has approved pruning, whether or not the revision is Ready.
                    type: boolean
                  rollback:
                    description: The cluster has had a later revision, so no Job or hook runs for this one.
                    type: boolean
                  undecided:
                    description: >-
                      Objects that the content lacks only because the member's answers have changed.
                      Pruning them needs approval. If not all are listed, all pruning does.
                    properties:
                      first:
                        items:
                          description: "An object's group, kind, namespace and name. The version is no part of it: it is one view of the same object."
                          properties:
                            group:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              description: Empty for an object that is not namespaced.
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        type: array
                      total:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - first
                    - total
                    type: object
                type: object
            required:
            - bundle
            - cluster
            - content
            - orderedAt
            - revision
            type: object
          status:
            nullable: true
            properties:
              attention:
                description: The objects that need attention, worst first.
                properties:
                  first:
                    items:
                      description: "An object's group, kind, namespace and name. The version is no part of it: it is one view of the same object."
                      properties:
                        apply:
                          enum:
                          - Applied
                          - Skipped
                          - PreparingToProcess
                          - DecodingErred
                          - FoundGenerateNames
                          - Duplicated
                          - FailedToFindObjInMemberCluster
                          - FailedToTakeOver
                          - NotTakenOver
                          - FailedToRunDriftDetection
                          - FoundDrifts
                          - FailedToApply
                          - AppliedWithFailedDriftDetection
                          type: string
                        availability:
                          enum:
                          - Available
                          - NotYetAvailable
                          - Failed
                          - Skipped
                          - NotTrackable
                          type: string
                        component:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        diff:
                          enum:
                          - FoundDiff
                          - NoDiffFound
                          - Failed
                          - NotEnabled
                          type: string
                        drift:
                          description: The fields that differ from what the Bundle wants.
                          properties:
                            first:
                              items:
                                description: One field that differs.
                                properties:
                                  at:
                                    description: When it was changed, or else when the agent noticed.
                                    format: date-time
                                    type: string
                                  by:
                                    description: >-
                                      The field manager that changed it. Kubernetes keeps none for a field that was
                                      removed.
                                    nullable: true
                                    type: string
                                  found:
                                    description: The live value as JSON. Absent if the field is missing.
                                    nullable: true
                                    type: string
                                  path:
                                    description: A JSON pointer. Empty for an object that is missing.
                                    type: string
                                  wanted:
                                    description: The wanted value as JSON. Absent if the field should not be there.
                                    nullable: true
                                    type: string
                                required:
                                - at
                                - path
                                type: object
                              type: array
                            total:
                              format: uint32
                              minimum: 0.0
                              type: integer
                          required:
                          - first
                          - total
                          type: object
                        group:
                          type: string
                        heldUntil:
                          description: Until when `fairlead.dev/hold-until` suspends repair.
                          format: date-time
                          nullable: true
                          type: string
                        kind:
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        namespace:
                          description: Empty for an object that is not namespaced.
                          type: string
                      required:
                      - apply
                      - availability
                      - component
                      - diff
                      - kind
                      - message
                      - name
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              components:
                items:
                  properties:
                    name:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    reason:
                      description: Why it is not Ready.
                      type: string
                    state:
                      enum:
                      - Removing
                      - Offline
                      - Failed
                      - Pending
                      - Progressing
                      - Drifted
                      - Ready
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              kept:
                description: What the latest pruning or removal left in place.
                properties:
                  first:
                    items:
                      description: An object that its Bundle no longer wants.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        namespace:
                          description: Empty for an object that is not namespaced.
                          type: string
                      required:
                      - kind
                      - message
                      - name
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              lastRepair:
                description: "An object's group, kind, namespace and name. The version is no part of it: it is one view of the same object."
                nullable: true
                properties:
                  at:
                    description: When it was changed, or else when the agent noticed.
                    format: date-time
                    type: string
                  by:
                    description: >-
                      The field manager that changed it. Kubernetes keeps none for a field that was
                      removed.
                    nullable: true
                    type: string
                  found:
                    description: The live value as JSON. Absent if the field is missing.
                    nullable: true
                    type: string
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    description: Empty for an object that is not namespaced.
                    type: string
                  path:
                    description: A JSON pointer. Empty for an object that is missing.
                    type: string
                  wanted:
                    description: The wanted value as JSON. Absent if the field should not be there.
                    nullable: true
                    type: string
                required:
                - at
                - kind
                - name
                - path
                type: object
              message:
                type: string
              objects:
                properties:
                  applied:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  available:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  drifted:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  unchanged:
                    description: In DryRun, those with `NoDiffFound`.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  untracked:
                    description: Those among the available whose readiness cannot be told.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - applied
                - available
                - total
                type: object
              observedGeneration:
                default: 0
                description: The generation of the order that the agent has answered.
                format: int64
                type: integer
              outdated:
                description: Values that the render read on the member have changed since.
                type: boolean
              pruning:
                description: >-
                  What is no longer wanted and has not gone yet. Pruning waits for the revision
                  to be Ready.
                properties:
                  first:
                    items:
                      description: An object that its Bundle no longer wants.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        namespace:
                          description: Empty for an object that is not namespaced.
                          type: string
                      required:
                      - kind
                      - message
                      - name
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
              reason:
                type: string
              repairs:
                description: How often drift has been repaired.
                format: uint32
                minimum: 0.0
                type: integer
              revision:
                description: The revision that the agent holds.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              state:
                enum:
                - Removing
                - Offline
                - Failed
                - Pending
                - Progressing
                - Drifted
                - Ready
                type: string
              takenOver:
                description: >-
                  The objects that were there before the Bundle, which by default it never
                  deletes. The first 50 are listed.
                properties:
                  first:
                    items:
                      description: "An object's group, kind, namespace and name. The version is no part of it: it is one view of the same object."
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          description: Empty for an object that is not namespaced.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  total:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - first
                - total
                type: object
            required:
            - message
            - reason
            - state
            type: object
        required:
        - spec
        title: Work
        type: object
    served: true
    storage: true
    subresources:
      status: {}
