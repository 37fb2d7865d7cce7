---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodereports.swab.dev
spec:
  group: swab.dev
  names:
    kind: NodeReport
    listKind: NodeReportList
    plural: nodereports
    singular: nodereport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.garbage
      name: Garbage
      type: integer
    - jsonPath: .status.stuck
      name: Stuck
      type: integer
    - jsonPath: .status.unknown
      name: Unknown
      type: integer
    - jsonPath: .status.removed
      name: Removed
      type: integer
    - jsonPath: .status.unseen[0].source
      name: Unseen
      type: string
    - jsonPath: .status.heartbeatTime
      name: Heartbeat
      type: date
    - jsonPath: .status.paused
      name: Paused
      type: boolean
    - jsonPath: .status.removals.total
      name: Total-Removed
      type: integer
    - jsonPath: .status.removals.lastTime
      name: Last-Removal
      type: date
    - jsonPath: .status.agentVersion
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.cniRepairWaiting
      name: CNI-Repair-Waiting
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeReport is what the agent last found on the node of the same
          name.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: NodeReportStatus is the outcome of the agent's last pass.
            properties:
              agentVersion:
                description: AgentVersion is the version of swab that wrote this.
                type: string
              cniRepairWaiting:
                description: CNIRepairWaiting says what CNI repair is waiting for.
                type: string
              detected:
                description: Detected is what the last pass found out about the node,
                  and where it looked.
                properties:
                  cgroupDriver:
                    type: string
                  distribution:
                    type: string
                  kinds:
                    description: Kinds has every kind of leak, whether or not it was
                      examined.
                    items:
                      description: Coverage says where one kind of leak was looked
                        for.
                      properties:
                        examined:
                          type: boolean
                        kind:
                          type: string
                        note:
                          description: Note says why the kind was not examined, or
                            in which mount namespace its paths are.
                          type: string
                        paths:
                          items:
                            type: string
                          type: array
                      required:
                      - examined
                      - kind
                      type: object
                    type: array
                  minAge:
                    description: MinAge is the minimum age that the pass used.
                    type: string
                  runtime:
                    description: Runtime is the container runtime's name and version.
                    type: string
                  socket:
                    description: Socket is where the container runtime listens.
                    type: string
                type: object
              findings:
                description: Findings has at most 50 findings, shared among the kinds.
                  The most urgent come first.
                items:
                  description: Finding is the verdict on one thing.
                  properties:
                    bytes:
                      format: int64
                      type: integer
                    error:
                      type: string
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    pod:
                      description: Pod is the namespace and name of the pod that the
                        thing was made for, where that is known.
                      type: string
                    reason:
                      description: Reason is a stable code.
                      type: string
                    result:
                      type: string
                    verdict:
                      description: Verdict is "garbage", "keep", "stuck" or "unknown".
                      type: string
                  required:
                  - kind
                  - message
                  - name
                  - reason
                  - verdict
                  type: object
                type: array
              garbage:
                description: Garbage counts what is safe to remove and still there.
                type: integer
              heartbeatTime:
                description: HeartbeatTime is when the agent wrote this.
                format: date-time
                type: string
              interval:
                description: Interval is the agent's pause between passes, such as
                  "5m0s".
                type: string
              mode:
                description: Mode is "report" or "remove".
                type: string
              omitted:
                description: Omitted counts the findings beyond those.
                type: integer
              paused:
                description: Paused is true while the node is marked swab.dev/keep.
                  Nothing is removed then, whatever the mode.
                type: boolean
              removals:
                description: Removals sums up what all passes have removed.
                properties:
                  bytes:
                    description: Bytes is the disk space that was freed.
                    format: int64
                    type: integer
                  lastTime:
                    description: LastTime is when the agent last removed something.
                    format: date-time
                    type: string
                  since:
                    description: Since is when the count began.
                    format: date-time
                    type: string
                  total:
                    format: int64
                    type: integer
                required:
                - bytes
                - since
                - total
                type: object
              removed:
                description: Removed counts what the last pass removed.
                type: integer
              staleAfter:
                description: StaleAfter is the time by which a working agent will
                  have written again.
                format: date-time
                type: string
              stuck:
                description: Stuck counts what should be gone and needs a person.
                type: integer
              totals:
                description: Totals has the counts of each kind that was examined.
                items:
                  description: Total sums up one kind.
                  properties:
                    garbage:
                      type: integer
                    garbageBytes:
                      format: int64
                      type: integer
                    healthy:
                      description: 'Healthy is as of the heartbeat: a change in it
                        alone is not written.'
                      type: integer
                    keep:
                      type: integer
                    kind:
                      type: string
                    removed:
                      description: Removed is the part of Garbage that the last pass
                        removed.
                      type: integer
                    removedBytes:
                      format: int64
                      type: integer
                    stuck:
                      type: integer
                    unknown:
                      type: integer
                  required:
                  - garbage
                  - garbageBytes
                  - healthy
                  - keep
                  - kind
                  - removed
                  - removedBytes
                  - stuck
                  - unknown
                  type: object
                type: array
              unknown:
                description: Unknown counts what could not be judged.
                type: integer
              unseen:
                description: Unseen has the sources that could not be read. Nothing
                  that depends on them was judged.
                items:
                  description: Unseen is a source that could not be read.
                  properties:
                    error:
                      type: string
                    remedy:
                      type: string
                    source:
                      type: string
                  required:
                  - error
                  - source
                  type: object
                type: array
            required:
            - garbage
            - heartbeatTime
            - mode
            - removed
            - staleAfter
            - stuck
            - unknown
            type: object
        required:
        - status
        type: object
    served: true
    storage: true
    subresources: {}
