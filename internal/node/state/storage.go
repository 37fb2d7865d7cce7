package state

// Image is an image that the runtime has.
type Image struct {
	ID string
	// Name is its first tag, or else its first digest. It may be empty.
	Name   string
	Bytes  int64
	Pinned bool
	// Containers counts those made from it, exited ones too.
	Containers int
}

// WritableLayer is what a container has written outside its volumes.
type WritableLayer struct {
	ContainerID, Container string
	PodUID                 string
	// Pod is "namespace/name".
	Pod   string
	Bytes int64
}

// ImageStore is a directory in which the runtime keeps layers.
type ImageStore struct {
	Dir string
	// Bytes is, for containerd, the size of every unpacked layer, the writable ones included.
	Bytes int64
}
