package sweep

import (
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// minAge gives the age below which things are left alone on this kubelet's node.
func (o Options) minAge(kubelet state.Kubelet) time.Duration {
	if o.MinAgeIsDefault {
		return max(o.MinAge, kubelet.LongestSandboxStart())
	}
	return o.MinAge
}

// MinAgeWarning is empty unless the user has chosen a minimum age that is too low for this kubelet.
func (o Options) MinAgeWarning(kubelet state.Kubelet) string {
	const risk = "parts of a pod that is just starting can be taken for garbage"
	switch floor := kubelet.LongestSandboxStart(); {
	case o.minAge(kubelet) >= floor:
		return ""
	case o.MinAge == 0:
		return "with --min-age 0, " + risk
	default:
		return fmt.Sprintf("--min-age %s is below %s, which is twice this kubelet's runtimeRequestTimeout, so %s", o.MinAge, floor, risk)
	}
}

// checkAge keeps garbage that has changed lately. what names the thing that has that time.
func (o *owners) checkAge(f report.Finding, what string, changed time.Time) report.Finding {
	switch age := o.asked.Sub(changed); {
	case o.minAge == 0 || age >= o.minAge:
	case -age > host.MaxClockStep:
		f.Message += ignoredDate(what, changed)
	case -age > o.minAge:
		// Anything closer may have been made during this pass.
		return finding(report.Keep, reasonTooYoung, "%s, but %s is dated %s, so the clock may just have been set back", f.Message, what, changed.UTC().Format(time.RFC3339))
	default:
		return finding(report.Keep, reasonTooYoung, "%s, but it is younger than %s", f.Message, o.minAge)
	}
	return f
}

// young reports whether checkAge would keep something of this age.
func (o *owners) young(changed time.Time) bool {
	return o.checkAge(report.Finding{}, "", changed).Verdict == report.Keep
}

func ignoredDate(what string, changed time.Time) string {
	return fmt.Sprintf("; %s is dated %s, which is too far in the future to count", what, changed.UTC().Format(time.DateOnly))
}
