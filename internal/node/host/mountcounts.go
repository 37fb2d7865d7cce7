package host

// MountCounts is the mount table of this process's namespace, in brief.
type MountCounts struct {
	// ByPoint counts the mounts at each mount point.
	ByPoint map[string]int
	// Limit is fs.mount-max, or 0 if the kernel has no limit.
	Total, Limit int
}
