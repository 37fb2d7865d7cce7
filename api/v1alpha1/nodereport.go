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
type NodeReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status NodeReportStatus `json:"status"`
}

// NodeReportStatus is the outcome of the agent's last pass.
type NodeReportStatus struct {
	// Mode is "report" or "remove".
	Mode string `json:"mode"`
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

	// Totals has the counts of each kind that was examined.
	Totals []Total `json:"totals,omitempty"`
	// Findings has the most urgent findings, at most 50.
	Findings []Finding `json:"findings,omitempty"`
	// Omitted counts the findings beyond those.
	Omitted int `json:"omitted,omitempty"`
	// Unseen has the sources that could not be read. Nothing that depends on them was judged.
	Unseen []Unseen `json:"unseen,omitempty"`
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
