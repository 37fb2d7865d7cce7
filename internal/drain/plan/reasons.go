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
	NamespaceTerminating report.Reason = "NamespaceTerminating"
	RequestRefused       report.Reason = "RequestRefused"
	RequestDenied        report.Reason = "RequestDenied"
	RequestFailed        report.Reason = "RequestFailed"
)

// What is wrong with a node or a volume.
const (
	VolumeAttached report.Reason = "VolumeAttached"
	NotCordoned    report.Reason = "NotCordoned"
	// NoAccess is only a warning: something that a drain can do without may not be read.
	NoAccess report.Reason = "NoAccess"
)

// What an undrain finds on a node.
const (
	DrainTaint    report.Reason = "DrainTaint"
	DrainCordon   report.Reason = "DrainCordon"
	ForeignCordon report.Reason = "ForeignCordon"
	NotDrained    report.Reason = "NotDrained"
)
