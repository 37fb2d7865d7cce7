apiVersion: v2
name: swab
description: Removes what Kubernetes leaves behind, and says why the rest is still there
type: application
version: 0.2.0
# The image's default tag. A release's git tag has to be the same.
appVersion: v0.2.0
# The admission policies, and the node's name in a pod's token, need 1.30.
kubeVersion: ">=1.30.0-0"
