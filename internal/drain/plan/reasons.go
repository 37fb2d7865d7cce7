package plan

import "github.com/swab-gc/swab/internal/report"

// Why a pod stays.
const (
	StaticPod     report.Reason = "StaticPod"
	DaemonSetPod  report.Reason = "DaemonSetPod"
	NotSelected   report.Reason = "NotSelected"
	NotAnnotated  report.Reason = "NotAnnotated"
	OwnPodStays   report.Reason = "OwnPod"
	OptedOut      report.Reason = "OptedOut"
	WaitSkipped   report.Reason = "WaitSkipped"
	RuleSkips     report.Reason = "RuleSkips"
	MarkSkips     report.Reason = "MarkSkips"
	Finished      report.Reason = "Finished"
	Returned      report.Reason = "Returned"
	BadAnnotation report.Reason = "BadAnnotation"
	NoController  report.Reason = "NoController"
	LocalData     report.Reason = "LocalData"
)

// How a pod goes.
const (
	InOrder        report.Reason = "InOrder"
	GoesEarly      report.Reason = "GoesEarly"
	Surges         report.Reason = "Surges"
	WillReturn     report.Reason = "WillReturn"
	BudgetBypassed report.Reason = "BudgetBypassed"
)

// What a pod waits for.
const (
	NotItsTurn           report.Reason = "NotItsTurn"
	Terminating          report.Reason = "Terminating"
	Finalizer            report.Reason = "Finalizer"
	Unconfirmed          report.Reason = "Unconfirmed"
	BudgetWait           report.Reason = "BudgetWait"
	BudgetNeverAllows    report.Reason = "BudgetNeverAllows"
	BudgetUnhealthy      report.Reason = "BudgetUnhealthy"
	BudgetBroken         report.Reason = "BudgetBroken"
	MultipleBudgets      report.Reason = "MultipleBudgets"
	WaitsForOperator     report.Reason = "WaitsForOperator"
	WaitsToFinish        report.Reason = "WaitsToFinish"
	DoNotDisrupt         report.Reason = "DoNotDisrupt"
	SurgeRefused         report.Reason = "SurgeRefused"
	SurgeFailed          report.Reason = "SurgeFailed"
	NamespaceGone        report.Reason = "NamespaceGone"
	NoAnswer             report.Reason = "NoAnswer"
	NamespaceTerminating report.Reason = "NamespaceTerminating"
	RequestRefused       report.Reason = "RequestRefused"
	RequestDenied        report.Reason = "RequestDenied"
	RequestFailed        report.Reason = "RequestFailed"
)

// What a node, a volume or a workload waits for, or has wrong.
const (
	VolumeAttached    report.Reason = "VolumeAttached"
	NotCordoned       report.Reason = "NotCordoned"
	MaintenanceDone   report.Reason = "MaintenanceDone"
	NotReached        report.Reason = "NotReached"
	NodeNotFound      report.Reason = "NodeNotFound"
	LoadBalancerWait  report.Reason = "LoadBalancerWait"
	AwaitsReplacement report.Reason = "AwaitsReplacement"
)

// What a drain warns of.
const (
	NoAccess          report.Reason = "NoAccess"
	AlreadyDraining   report.Reason = "AlreadyDraining"
	JobWillFail       report.Reason = "JobWillFail"
	TiedToNode        report.Reason = "TiedToNode"
	NoSchedulableNode report.Reason = "NoSchedulableNode"
	NoReadyReplica    report.Reason = "NoReadyReplica"
	MarkIgnored       report.Reason = "MarkIgnored"
	NotChecked        report.Reason = "NotChecked"
)

// What an undrain finds on a node.
const (
	DrainTaint    report.Reason = "DrainTaint"
	DrainCordon   report.Reason = "DrainCordon"
	SurgeUndone   report.Reason = "SurgeUndone"
	DrainLabel    report.Reason = "DrainLabel"
	ForeignCordon report.Reason = "ForeignCordon"
	NotDrained    report.Reason = "NotDrained"
)
