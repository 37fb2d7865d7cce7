package host

// Filesystem is the space of one filesystem, in bytes.
type Filesystem struct {
	Device                uint64
	Size, Used, Available int64
	Inodes, InodesUsed    int64
}
