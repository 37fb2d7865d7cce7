package report

// Detected is what a pass found out about its node. It tells "nothing leaked" from "did not look".
type Detected struct {
	Distribution string `json:"distribution"`
	// Runtime is the runtime's name and version, and Socket is where it listens.
	Runtime      string `json:"runtime"`
	Socket       string `json:"socket"`
	CgroupDriver string `json:"cgroupDriver"`
	// MinAge is the minimum age that the pass used.
	MinAge string `json:"minAge"`
	// Kinds has every kind of leak, whether or not it was examined.
	Kinds []Coverage `json:"kinds"`
}

// Coverage says where one kind of leak was looked for.
type Coverage struct {
	Kind     string   `json:"kind"`
	Examined bool     `json:"examined"`
	Paths    []string `json:"paths,omitempty"`
	// Note says why the kind was not examined, or in which mount namespace its paths are.
	Note string `json:"note,omitempty"`
}
