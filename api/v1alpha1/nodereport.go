package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaxFindings caps the findings of one report. The counts are always complete.
const MaxFindings = 50

// NodeReport is what the agent last found on the node of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=.status.mode
// +kubebuilder:printcolumn:name=Garbage,type=integer,JSONPath=.status.garbage
// +kubebuilder:printcolumn:name=Stuck,type=integer,JSONPath=.status.stuck
// +kubebuilder:printcolumn:name=Unknown,type=integer,JSONPath=.status.unknown
// +kubebuilder:printcolumn:name=Removed,type=integer,JSONPath=.status.removed
// +kubebuilder:printcolumn:name=Unseen,type=string,JSONPath=.status.unseen[0].source
// +kubebuilder:printcolumn:name=Heartbeat,type=date,JSONPath=.status.heartbeatTime
// +kubebuilder:printcolumn:name=Paused,type=boolean,JSONPath=.status.paused
// +kubebuilder:printcolumn:name=Total-Removed,type=integer,JSONPath=.status.removals.total
// +kubebuilder:printcolumn:name=Last-Removal,type=date,JSONPath=.status.removals.lastTime
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=.status.agentVersion,priority=1
// +kubebuilder:printcolumn:name=CNI-Repair-Waiting,type=string,JSONPath=.status.cniRepairWaiting,priority=1
type NodeReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status NodeReportStatus `json:"status"`
}

// NodeReportStatus is the outcome of the agent's last pass.
type NodeReportStatus struct {
	// Mode is "report" or "remove".
	Mode string `json:"mode"`
	// Paused is true while the node is marked swab.dev/keep. Nothing is removed then, whatever the mode.
	Paused bool `json:"paused,omitempty"`
	// AgentVersion is the version of swab that wrote this.
	AgentVersion string `json:"agentVersion,omitempty"`
	// Interval is the agent's pause between passes, such as "5m0s".
	Interval string `json:"interval,omitempty"`
	// HeartbeatTime is when the agent wrote this.
	HeartbeatTime metav1.Time `json:"heartbeatTime"`
	// StaleAfter is the time by which a working agent will have written again.
	StaleAfter metav1.Time `json:"staleAfter"`

	// Garbage counts what is safe to remove and still there.
	Garbage int `json:"garbage"`
	// Stuck counts what should be gone and needs a person.
	Stuck int `json:"stuck"`
	// Unknown counts what could not be judged.
	Unknown int `json:"unknown"`
	// Removed counts what the last pass removed.
	Removed int `json:"removed"`
	// Removals sums up what all passes have removed.
	Removals *Removals `json:"removals,omitempty"`

	// Totals has the counts of each kind that was examined.
	Totals []Total `json:"totals,omitempty"`
	// Findings has at most 50 findings, shared among the kinds. The most urgent come first.
	Findings []Finding `json:"findings,omitempty"`
	// Omitted counts the findings beyond those.
	Omitted int `json:"omitted,omitempty"`
	// Unseen has the sources that could not be read. Nothing that depends on them was judged.
	Unseen []Unseen `json:"unseen,omitempty"`
	// CNIRepairWaiting says what CNI repair is waiting for.
	CNIRepairWaiting string `json:"cniRepairWaiting,omitempty"`
	// Detected is what the last pass found out about the node, and where it looked.
	Detected *Detected `json:"detected,omitempty"`
}

// Removals is a running total of what the agent has removed, including the pods that CNI repair replaced.
// An agent that restarts carries it on.
type Removals struct {
	Total int64 `json:"total"`
	// Bytes is the disk space that was freed.
	Bytes int64 `json:"bytes"`
	// Since is when the count began.
	Since metav1.Time `json:"since"`
	// LastTime is when the agent last removed something.
	LastTime *metav1.Time `json:"lastTime,omitempty"`
}

// Detected describes the node as a pass found it.
type Detected struct {
	Distribution string `json:"distribution,omitempty"`
	// Runtime is the container runtime's name and version.
	Runtime string `json:"runtime,omitempty"`
	// Socket is where the container runtime listens.
	Socket       string `json:"socket,omitempty"`
	CgroupDriver string `json:"cgroupDriver,omitempty"`
	// MinAge is the minimum age that the pass used.
	MinAge string `json:"minAge,omitempty"`
	// Kinds has every kind of leak, whether or not it was examined.
	Kinds []Coverage `json:"kinds,omitempty"`
}

// Coverage says where one kind of leak was looked for.
type Coverage struct {
	Kind     string   `json:"kind"`
	Examined bool     `json:"examined"`
	Paths    []string `json:"paths,omitempty"`
	// Note says why the kind was not examined, or in which mount namespace its paths are.
	Note string `json:"note,omitempty"`
}

// Total sums up one kind.
type Total struct {
	Kind string `json:"kind"`
	// Healthy is as of the heartbeat: a change in it alone is not written.
	Healthy int `json:"healthy"`
	Garbage int `json:"garbage"`
	Keep    int `json:"keep"`
	Stuck   int `json:"stuck"`
	Unknown int `json:"unknown"`
	// Removed is the part of Garbage that the last pass removed.
	Removed      int   `json:"removed"`
	GarbageBytes int64 `json:"garbageBytes"`
	RemovedBytes int64 `json:"removedBytes"`
}

// Finding is the verdict on one thing.
type Finding struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Pod is the namespace and name of the pod that the thing was made for, where that is known.
	Pod string `json:"pod,omitempty"`
	// Verdict is "garbage", "keep", "stuck" or "unknown".
	Verdict string `json:"verdict"`
	// Reason is a stable code.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Bytes   int64  `json:"bytes,omitempty"`
	Result  string `json:"result,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Unseen is a source that could not be read.
type Unseen struct {
	Source string `json:"source"`
	Error  string `json:"error"`
	Remedy string `json:"remedy,omitempty"`
}

// NodeReportList is a list of NodeReports.
//
// +kubebuilder:object:root=true
type NodeReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeReport `json:"items"`
}
