# Also for --delete-failed-after.
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
