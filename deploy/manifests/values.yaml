# What swab.yaml is generated with. The image is a placeholder, for kustomize to replace.
image: localhost/swab:dev
